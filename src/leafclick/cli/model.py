"""Commands that use a saved model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()

Model = Annotated[Path, Argument(help="A model folder, such as artifacts/model.")]


@app.command()
def predict(
    model: Model,
    file: Annotated[Path, Argument(help="Raw rows, of any number. No label is needed.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
) -> None:
    """Write a click probability for each row of a file, in order."""
    from leafclick.commands.model import predict

    predict(model, file, output)


@app.command()
def explain(model: Model, top: Annotated[int, Option(min=1, help="How many rules.")] = 15) -> None:
    """Print the leaves that matter most, as rules."""
    from leafclick.commands.model import explain

    explain(model, top)


@app.command()
def export(model: Model, output: Annotated[Path, Argument(help="The file to write.")]) -> None:
    """Write a leaves-only model, such as artifacts/hybrid, as an ordinary LightGBM file."""
    from leafclick.commands.model import export

    export(model, output)
