"""Commands that use a saved model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()
RULES = 15

Model = Annotated[Path, Argument(help="A model folder, such as artifacts/model, or a deployment.")]
Labelled = Annotated[Path, Argument(help="Labelled rows: a file, a folder or a quoted glob.")]
Kept = Annotated[
    list[str] | None, Option(help="A column to copy to the output. Repeat it for several.")
]
LaterSides = Annotated[
    list[Path] | None,
    Option(help="A side table's later rows, such as new items, for this run alone. Repeatable."),
]


@app.command()
def predict(
    model: Model,
    file: Annotated[Path, Argument(help="Raw rows, of any number. No label is needed.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    keep: Kept = None,
    side: LaterSides = None,
) -> None:
    """Write a click probability for each row of a file, in order."""
    from leafclick.commands.model import predict

    predict(model, file, output, keep or (), side or ())


@app.command()
def deploy(
    model: Annotated[
        str | None, Argument(help="A model folder, or an address like models:/leafclick@champion.")
    ] = None,
    folder: Annotated[Path | None, Argument(help="The deployment. It is made if need be.")] = None,
    rollback: Annotated[
        bool, Option("--rollback", help="Restore the model deployed before. Give only FOLDER.")
    ] = False,
) -> None:
    """Put a model in service in a deployment, caught up with the rows that it has learnt."""
    from leafclick.commands import update

    if model and folder and not rollback:
        update.deploy(model, folder)
    elif model and rollback and not folder:
        update.roll_back(Path(model))
    else:
        raise typer.BadParameter("give either MODEL and FOLDER, or --rollback and FOLDER")


@app.command()
def update(
    model: Annotated[Path, Argument(help="A deployment; or, with -o, a model folder.")],
    files: Annotated[
        list[Path] | None,
        Argument(help="Labelled rows: files, folders or quoted globs. If none, the served rows."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model folder to write. It may be MODEL.")
    ] = None,
    skip_seen: Annotated[
        bool,
        Option("--skip-seen", help="Leave out repeated and too-late rows, and count each kind."),
    ] = False,
    accept: Annotated[
        bool, Option("--accept", help="Learn rows whose clicks are far from those expected.")
    ] = False,
    undo: Annotated[
        bool, Option("--undo", help="Take a deployment's last update back, rows included.")
    ] = False,
    wait: Annotated[
        str | None,
        Option(help="How long a served impression waits for a click. By default, the log's lag."),
    ] = None,
    side: Annotated[
        list[Path] | None,
        Option(help="Rows to add to a side table, or to replace there. Repeat it for several."),
    ] = None,
) -> None:
    """Advance a model's history with labelled rows, which may come late and in any order.

    With no file and no --side, learn the impressions and the clicks that `serve --log` has written.
    """
    from leafclick.commands import update

    if undo and (files or side or output or wait):
        raise typer.BadParameter("give --undo alone")
    if (output and not (files or side)) or (wait and (files or side)):
        raise typer.BadParameter("give -o with the files to learn from, and --wait with none")
    if undo:
        update.undo(model)
    elif files or side:
        update.update(model, files or (), output, skip_seen, accept, side or ())
    else:
        update.update_with_served(model, wait, accept)


@app.command()
def evaluate(
    model: Model,
    file: Labelled,
    refresh: Annotated[
        str | None, Option(help="A duration, 0s or never. The model's own if not given.")
    ] = None,
    against: Annotated[Path | None, Option(help="Another model, to compare with.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    side: LaterSides = None,
) -> None:
    """Replay later labelled rows as serving would, and warn of drift. The model is unchanged."""
    from leafclick.commands.evaluate import evaluate

    evaluate(model, file, refresh, against, as_json, side or ())


@app.command()
def explain(
    model: Model,
    file: Annotated[Path | None, Argument(help="Raw rows, as for `predict`.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The CSV file to write. Printed if not given.")
    ] = None,
    keep: Kept = None,
    side: LaterSides = None,
    top: Annotated[int | None, Option(min=1, help=f"How many rules; {RULES} if not given.")] = None,
) -> None:
    """Split each row's score among the log's columns. With no FILE, print the model's rules."""
    from leafclick.commands.explain import explain, print_rules

    if file and not top:
        explain(model, file, output, keep or (), side or ())
    elif not (file or output or keep or side):
        print_rules(model, top or RULES)
    else:
        raise typer.BadParameter("-o, --keep and --side need a FILE; --top is for use without one")


@app.command()
def export(model: Model, output: Annotated[Path, Argument(help="The file to write.")]) -> None:
    """Write a leaves-only model, such as artifacts/hybrid, as an ordinary LightGBM file."""
    from leafclick.commands.model import export

    export(model, output)


@app.command()
def promote(
    model: Annotated[Path | None, Argument(help="The model folder to promote.")] = None,
    file: Annotated[
        Path | None, Argument(help="Labelled rows that neither model was trained on.")
    ] = None,
    rollback: Annotated[bool, Option("--rollback", help="Restore the previous champion.")] = False,
    deployment: Annotated[
        Path | None,
        Option(
            help="Compare with this deployment's model as it was served, and deploy the winner."
        ),
    ] = None,
    side: LaterSides = None,
) -> None:
    """Make a model the registry's champion, if it is calibrated and no worse than that."""
    from leafclick.commands import promote

    if rollback and not model:
        promote.rollback(deployment)
    elif model and file and not rollback:
        promote.promote(model, file, deployment, side or ())
    else:
        raise typer.BadParameter("give either MODEL and FILE, or --rollback alone")
