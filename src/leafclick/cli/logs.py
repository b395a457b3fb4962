"""Commands that look at a click log or fetch one."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()

Preset = Annotated[str | None, Option(help="A known layout, such as avazu or criteo.")]
Label = Annotated[str | None, Option(help="The column that marks a click.")]
Time = Annotated[str | None, Option(help="The column with the time, or none for row order.")]
TimeFormat = Annotated[
    str | None, Option(help="iso, seconds, milliseconds, or a pattern such as '%d/%m/%Y %H:%M'.")
]
Zone = Annotated[str | None, Option(help="The time zone, such as Europe/Berlin. UTC if not given.")]
Encoding = Annotated[str | None, Option(help="The text encoding, such as cp1252, if not UTF-8.")]
Decimal = Annotated[str | None, Option(help="The decimal mark: a point or a comma.")]


@app.command()
def inspect(
    file: Annotated[Path, Argument(help="A log file, a folder of them, or a quoted glob.")],
    preset: Preset = None,
    label: Label = None,
    time: Time = None,
    time_format: TimeFormat = None,
    zone: Zone = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how a click log is read: its rows, its days and each column's role."""
    from leafclick.commands.inspect import show
    from leafclick.logs.inference import inspection
    from leafclick.logs.inference.draft import Hints

    hints = Hints(label, time, time_format, zone, encoding, decimal)
    show(inspection.inspect(file, preset, hints), as_json)


@app.command()
def download(name: Annotated[str, Argument(help="A dataset, such as kuairand.")]) -> None:
    """Download a public dataset into LEAFCLICK_DATA and check its checksum."""
    from leafclick.logs.datasets import dataset, download

    for path in download.download(dataset.load_preset(name)):
        typer.echo(path)
