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
TimeOfDay = Annotated[str | None, Option(help="The column with the time of day, if it is apart.")]
Zone = Annotated[str | None, Option(help="The time zone, such as Europe/Berlin. UTC if not given.")]
Encoding = Annotated[str | None, Option(help="The text encoding, such as cp1252, if not UTF-8.")]
Decimal = Annotated[str | None, Option(help="The decimal mark: a point or a comma.")]
Quoting = Annotated[str | None, Option(help="How CSV is quoted: standard, backslash or none.")]
Lag = Annotated[str | None, Option(help="How long a label takes to be known, such as 10m.")]
Slate = Annotated[str | None, Option(help="The column shared by rows shown together, or none.")]
Position = Annotated[str | None, Option(help="The column with the place on the page, or none.")]
Shown = Annotated[
    str | None, Option(help="The column that lists a slate's items. The label lists those clicked.")
]
Weight = Annotated[str | None, Option(help="The column with how many rows each row stands for.")]
Impressions = Annotated[
    str | None, Option(help="The column that counts impressions. The label counts their clicks.")
]
NegativeRate = Annotated[float | None, Option(help="The share of non-clicks that the log kept.")]
Baseline = Annotated[str | None, Option(help="The column with your current model's probabilities.")]
Segments = Annotated[
    list[str] | None, Option("--segment", help="A column to break results down by. Repeatable.")
]
RowId = Annotated[
    list[str] | None,
    Option(help="A column that identifies a row, so that a later version replaces it. Repeatable."),
]
Sides = Annotated[
    list[Path] | None,
    Option("--side", help="A side table, such as a file of items, to join to the log. Repeatable."),
]


@app.command()
def inspect(
    file: Annotated[Path, Argument(help="A log file, a folder of them, or a quoted glob.")],
    preset: Preset = None,
    label: Label = None,
    time: Time = None,
    time_format: TimeFormat = None,
    time_of_day: TimeOfDay = None,
    zone: Zone = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    quoting: Quoting = None,
    lag: Lag = None,
    slate: Slate = None,
    position: Position = None,
    shown: Shown = None,
    weight: Weight = None,
    impressions: Impressions = None,
    negative_rate: NegativeRate = None,
    baseline: Baseline = None,
    segments: Segments = None,
    row_id: RowId = None,
    sides: Sides = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how a click log is read: its rows, its days and each column's role."""
    from leafclick.commands.inspect import show
    from leafclick.logs.inference import inspection
    from leafclick.logs.inference.hints import Hints

    show(inspection.inspect(file, preset, Hints.among(locals())), as_json)


@app.command()
def download(name: Annotated[str, Argument(help="A dataset, such as kuairand.")]) -> None:
    """Download a public dataset into LEAFCLICK_DATA and check its checksum."""
    from leafclick.logs.datasets import dataset, download

    for path in download.download(dataset.load_preset(name)):
        typer.echo(path)
