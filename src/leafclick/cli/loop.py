"""Commands of the online loop."""

import typer

app = typer.Typer()
