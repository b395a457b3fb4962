"""The rows that the guesses are made from, as text."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from leafclick.logs.datasets.summary import Sample
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.layout import match
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

ROWS_READ = 2_000_000  # shared between the files
_HEAD_ROWS = 20_000


@dataclass
class TextSample:
    rows: Batch  # drawn evenly
    rate: float  # their share of the rows that were read
    head: Batch  # the first rows, none skipped, to see which rows are adjacent
    partial: list[str]  # the columns that only some files have


def sample_text(files: list[Path], reading: Reading, source: str) -> TextSample:
    sample, head = Sample(), pa.table({})
    names: list[str] = []
    partial: dict[str, None] = {}
    for path in files:
        with closing(file_batches(path, reading)) as batches:
            for batch in batches:
                names = names or batch.names
                partial |= {name: None for name in names if not batch.has(name)}
                partial |= {name: None for name in batch.names if not match(name, names)}
                filled = batch.without_empty_rows()
                table = pa.table({name: _texts(filled, name) for name in names})
                sample.add(table)
                head = (
                    pa.concat_tables([head, table])[:_HEAD_ROWS]
                    if len(head)
                    else table[:_HEAD_ROWS]
                )
                if batch.start + len(batch) >= ROWS_READ / len(files):
                    break
    if len(head) == 0:
        raise InputError(f"{source} has no rows. Export it again.")
    return TextSample(
        Batch(sample.table(), source), sample.rate, Batch(head, source), list(partial)
    )


def _texts(batch: Batch, name: str) -> pa.Array:
    try:
        return values.without(batch.read(name, _as_text), [""])
    except InputError:
        return pa.nulls(len(batch), pa.string())


def _as_text(column: pa.Array) -> pa.Array:
    """A list is written as JSON, as a text file would hold it."""
    if not lists.is_list(column):
        return values.text(column)
    items = iter(values.text(values.plain(column.flatten())).to_pylist())
    cells = [[next(items) for _ in range(size)] for size in lists.lengths(column)]
    absent = column.is_null().to_numpy(zero_copy_only=False)
    return pa.array([json.dumps(cell) for cell in cells], pa.string(), mask=absent)
