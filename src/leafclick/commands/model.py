"""Using a saved model from the command line."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from leafclick.commands.sides import say_what_changed, with_side_files
from leafclick.commands.terminal import warnings_logged
from leafclick.logs.datasets.rows import KEPT, typed_batches
from leafclick.model.export import as_lightgbm
from leafclick.model.model import load_model
from leafclick.schema import InputError
from leafclick.storage import atomic, write_text

log = logging.getLogger(__name__)
PROGRESS_ROWS = 500_000
SCORE = "p_click"


def predict(
    folder: Path, file: Path, output: Path, keep: Sequence[str] = (), sides: Sequence[Path] = ()
) -> None:
    refuse_to_overwrite(file, output)
    if SCORE in keep:
        raise InputError(f"--keep {SCORE}: the scores have that name. Rename the column.")
    model, rows, keep = load_model(folder), 0, list(dict.fromkeys(keep))
    model, reports = with_side_files(model, sides)
    say_what_changed(reports)
    with warnings_logged(), atomic(output) as draft, draft.open("wb") as out:
        out.write(csv_header([*keep, SCORE]))
        for table in typed_batches(file, model.dataset, model.side_tables, keep):
            columns = {name: table[KEPT + name] for name in keep}
            scored = pa.table(columns | {SCORE: model.predict_typed(table)})
            csv.write_csv(scored, out, csv.WriteOptions(include_header=False))
            rows += len(table)
            if rows % PROGRESS_ROWS < len(table):
                log.info("%s rows so far", f"{rows:,}")
    log.info("Scored %s rows into %s", f"{rows:,}", output)


def refuse_to_overwrite(file: Path, output: Path) -> None:
    if output.resolve() == file.resolve():
        raise InputError(f"{output} is the input file. Choose another name for the output.")


def csv_header(names: Sequence[str]) -> bytes:
    """Arrow would quote every name, and `p_click` has never been quoted."""
    quoted = (
        name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names
    )
    return f"{','.join(quoted)}\n".encode()


def export(folder: Path, output: Path) -> None:
    write_text(output, as_lightgbm(load_model(folder).predictor))
    log.info("Wrote %s. Its input is the matrix from load_model(...).features(frame).", output)
