"""Using a saved model from the command line."""

import logging
import warnings
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from leafclick.commands.terminal import print_table
from leafclick.model.export import as_lightgbm
from leafclick.model.model import load_model
from leafclick.model.rules import rules
from leafclick.schema import InputError
from leafclick.storage import atomic, write_text

log = logging.getLogger(__name__)
PROGRESS_ROWS = 500_000


def predict(folder: Path, file: Path, output: Path) -> None:
    if output.resolve() == file.resolve():
        raise InputError(f"{output} is the input file. Choose another name for the output.")
    model, rows = load_model(folder), 0
    with (
        warnings.catch_warnings(record=True) as warned,
        atomic(output) as draft,
        draft.open("wb") as out,
    ):
        out.write(b"p_click\n")
        for p in model.predict_file(file):
            csv.write_csv(pa.table({"p_click": p}), out, csv.WriteOptions(include_header=False))
            rows += len(p)
            if rows % PROGRESS_ROWS < len(p):
                log.info("%s rows so far", f"{rows:,}")
    for message in dict.fromkeys(str(warning.message) for warning in warned):
        log.warning("warning: %s", message)
    log.info("Scored %s rows into %s", f"{rows:,}", output)


def explain(folder: Path, top: int) -> None:
    model = load_model(folder)
    found = rules(model.predictor, model.featurizer, top)
    print_table(
        ["Rule", "Support", "Click rate", "Weight"],
        [(r.rule, f"{r.support:.1%}", f"{r.click_rate:.2%}", f"{r.weight:+.3f}") for r in found],
    )


def export(folder: Path, output: Path) -> None:
    write_text(output, as_lightgbm(load_model(folder).predictor))
    log.info("Wrote %s. Its input is the matrix from load_model(...).features(frame).", output)
