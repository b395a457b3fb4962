"""Commands that look at a click log or fetch one."""

import typer

app = typer.Typer()
