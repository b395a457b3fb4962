"""The `leafclick` command: argument parsing only. Each command imports what it needs."""

import gc
import logging
import sys

import typer

from leafclick.cli import logs, loop, model, pipeline, serving
from leafclick.schema import InputError

app = typer.Typer(
    help="Click prediction with boosted trees as features for a linear model.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for commands in (logs, pipeline, model, serving, loop):
    app.add_typer(commands.app)


def main() -> None:
    """Run a command. Progress goes to standard error, and bad input ends in one message."""
    log = logging.getLogger("leafclick")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        # Spares Python its last garbage collection, over every object that the imports made.
        # That frees nothing of use, and is a fifth of the time of a small `predict`.
        gc.freeze()
