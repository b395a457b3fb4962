"""`leafclick explain`: each row's score by column or, with no file, the model's rules."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from leafclick.commands.model import csv_header, refuse_to_overwrite
from leafclick.commands.sides import say_what_changed, with_side_files
from leafclick.commands.terminal import print_table, warnings_logged
from leafclick.compute import Progress
from leafclick.logs.datasets.rows import KEPT, typed_batches
from leafclick.model.model import Model, load_model
from leafclick.model.rules import rules
from leafclick.storage import atomic

log = logging.getLogger(__name__)
DECIMALS = 9  # so that a row of thousands of columns still adds up


def explain(
    folder: Path, file: Path, output: Path | None, keep: Sequence[str], sides: Sequence[Path]
) -> None:
    if output:
        refuse_to_overwrite(file, output)
    model, reports = with_side_files(load_model(folder), sides)
    say_what_changed(reports)
    keep, names = list(dict.fromkeys(keep)), model.explainer.names
    header = csv_header([*_kept_names(keep, names), *names])
    rows, last_said = 0, time.monotonic()
    with warnings_logged(), _opened(output) as out:
        for table in _explained(model, file, keep):
            out.write(b"" if rows else header)  # so a file that is refused prints nothing
            csv.write_csv(table, out, csv.WriteOptions(include_header=False))
            rows += len(table)
            if time.monotonic() - last_said > Progress.SECONDS:
                log.info("%s rows so far", f"{rows:,}")
                last_said = time.monotonic()
        out.write(b"" if rows else header)
    log.info(
        "Explained %s rows%s. Each adds up to the log-odds of its score.",
        f"{rows:,}",
        f" into {output}" if output else "",
    )


def _explained(model: Model, file: Path, keep: Sequence[str]) -> Iterator[pa.Table]:
    """The kept columns and then the contributions, a batch of rows at a time."""
    for table in typed_batches(file, model.dataset, model.side_tables, keep):
        start = 0
        for batch in model.explain_typed(table):
            kept = [table[KEPT + name].slice(start, len(batch)) for name in keep]
            columns = [*kept, *np.round(batch.T, DECIMALS) + 0.0]  # which leaves no -0
            yield pa.table(columns, names=[str(k) for k in range(len(columns))])
            start += len(batch)


def _kept_names(keep: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A kept column whose name a contribution has gets a prefix.

    >>> _kept_names(["request_id", "price"], ["price", "base"])
    ['request_id', 'log.price']
    """
    names: list[str] = []
    for own in keep:
        name = own
        while name in (*taken, *names) or (name != own and name in keep):
            name = f"log.{name}"
        names.append(name)
    return names


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        return
    with atomic(output) as draft, draft.open("wb") as out:
        yield out


def print_rules(folder: Path, top: int) -> None:
    model = load_model(folder)
    found = rules(model.predictor, model.featurizer, top)
    print_table(
        ["Rule", "Support", "Click rate", "Weight"],
        [(r.rule, f"{r.support:.1%}", f"{r.click_rate:.2%}", f"{r.weight:+.3f}") for r in found],
    )
