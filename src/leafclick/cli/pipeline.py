"""Commands that make and run a pipeline."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leafclick.cli import logs

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, Argument(help="A new folder for the project.")],
    data: Annotated[Path, Option(help="A log file, a folder of them, or a quoted glob.")],
    preset: logs.Preset = None,
    label: logs.Label = None,
    time: logs.Time = None,
    time_format: logs.TimeFormat = None,
    time_of_day: logs.TimeOfDay = None,
    zone: logs.Zone = None,
    encoding: logs.Encoding = None,
    decimal: logs.Decimal = None,
    quoting: logs.Quoting = None,
    lag: logs.Lag = None,
    slate: logs.Slate = None,
    position: logs.Position = None,
    shown: logs.Shown = None,
    weight: logs.Weight = None,
    impressions: logs.Impressions = None,
    negative_rate: logs.NegativeRate = None,
    baseline: logs.Baseline = None,
    segments: logs.Segments = None,
    row_id: logs.RowId = None,
    sides: logs.Sides = None,
    absolute_paths: Annotated[
        bool, Option("--absolute-paths", help="Record the log's absolute path.")
    ] = False,
) -> None:
    """Create a project in which `dvc repro` runs the whole pipeline on your log."""
    from leafclick.commands import project
    from leafclick.logs.inference.hints import Hints
    from leafclick.logs.inference.propose import propose

    project.refuse_existing(folder)
    proposal = propose(data, preset, **asdict(Hints.among(locals())))
    project.create(folder, proposal, data, preset, absolute_paths)


@app.command()
def upgrade(
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the changes.")] = False,
) -> None:
    """Bring a project made by an earlier release up to date, keeping your edits."""
    from leafclick.commands.upgrade import upgrade

    upgrade(dry_run)


@app.command()
def retrain(
    output: Annotated[Path, Option("--output", "-o", help="The model folder to write.")],
) -> None:
    """Refit the project's model on the log as it is now, with the choices of the last tuning."""
    from leafclick.commands.retrain import retrain

    retrain(output)


@app.command()
def simulate(
    folder: Annotated[Path, Argument(help="Where to write the files.")],
    rows: Annotated[
        int | None, Option(min=1, help="How many impressions, if not as many as the preset has.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    preset: Annotated[
        str, Option(help="simulated, for ads, or simulated_news, for slates of articles.")
    ] = "simulated",
) -> None:
    """Write a simulated log and its true probabilities; for ads, its two event streams; and for
    news, its table of articles."""
    from leafclick.logs.simulator import write_preset

    written = write_preset(folder, preset, rows, seed)
    typer.echo(f"Wrote {written:,} simulated impressions to {folder}", err=True)


@app.command()
def sweep(
    settings: Annotated[
        list[str] | None, Argument(help="Such as: dataset=simulated,kuairand seed=0,1")
    ] = None,
    real_logs: Annotated[
        bool, Option("--real-logs", help="Sweep every dataset whose files are present.")
    ] = False,
) -> None:
    """Run every combination of settings as a DVC experiment, and pool the claims."""
    from leafclick.commands.sweep import sweep

    sweep(settings or [], real_logs)


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow on this machine, and print the link to the runs."""
    from leafclick.commands.ui import show

    show(port)


@app.command(hidden=True)
def stage(name: str, arguments: Annotated[list[str] | None, Argument()] = None) -> None:
    """Run one stage of dvc.yaml."""
    from leafclick import stages

    stages.run(name, *(arguments or []), own_process=True)
