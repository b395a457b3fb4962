"""The rows that the guesses are made from, as text."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.summary import Sample
from leafclick.logs.datasets.totals import named_totals
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.layout import match
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

ROWS_READ = 2_000_000  # shared between the files
_HEAD_ROWS = 20_000
_BYTES_READ, _SAMPLE_BYTES = 2_000_000_000, 200_000_000  # limits that long texts and vectors meet


@dataclass
class TextSample:
    rows: Batch  # drawn evenly
    rate: float  # their share of the rows that were read
    head: Batch  # the first rows, none skipped, to see which rows are adjacent
    partial: list[str]  # the columns that only some files have


def sample_text(files: list[Path], reading: Reading, source: str) -> TextSample:
    sample, bytes_read = Sample(_SAMPLE_BYTES), 0
    head: list[pa.Table] = []
    names: list[str] = []
    headers = []  # of the files that must have every column. JSON may leave keys out.
    for number, path in enumerate(files, 1):
        with closing(file_batches(path, reading)) as batches:
            for batch in batches:
                batch = _without_totals(batch.without_empty_rows())
                own = _as_first_spelled(batch.flat_names(), names)
                names += [name for name in own if name not in names]
                table = pa.table({name: _texts(batch, spelled) for name, spelled in own.items()})
                sample.add(table)
                head.append(table[: _HEAD_ROWS - sum(map(len, head))])
                bytes_read += table.nbytes
                has_rows = batch.start + len(batch) >= ROWS_READ / len(files)
                if has_rows or bytes_read >= _BYTES_READ * number / len(files):
                    break
        headers += [] if batch.is_json else [batch.take(pa.array([], pa.int64()))]
    rows = Batch(sample.table(), source)
    if len(rows) == 0:
        raise InputError(f"{source} has no rows. Export it again.")
    first = Batch(pa.concat_tables(head, promote_options="default"), source)
    partial = [name for name in names if not all(header.has(name) for header in headers)]
    return TextSample(rows, sample.rate, first, partial)


def _without_totals(batch: Batch) -> Batch:
    """A report's last lines, such as `Total`, would make its dates look like categories."""
    ending = batch.take(pa.arange(max(len(batch) - 20, 0), len(batch)))
    count = int(np.logical_and.accumulate(named_totals(ending)[::-1]).sum())
    return batch.take(pa.arange(0, len(batch) - count)) if 0 < count < len(ending) else batch


def _as_first_spelled(own: tuple[str, ...], known: list[str]) -> dict[str, str]:
    """A file's names, by the spelling that earlier files gave them."""
    absent = [name for name in known if name not in own]
    return {name if name in known else match(name, absent) or name: name for name in own}


def _texts(batch: Batch, name: str) -> pa.Array:
    try:
        return values.without(batch.read(name, lists.as_text), [""])
    except InputError:
        return pa.nulls(len(batch), pa.string())
