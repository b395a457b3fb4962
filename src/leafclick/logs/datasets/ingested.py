"""Reading the typed log that `ingest` wrote."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.logs.datasets.slates import MAX_SLATE
from leafclick.schema import SLATE, Array


def read_log(
    path: Path, rows: slice, size: int = 1 << 17, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """These rows, in tables of about `size` that never cut a slate."""
    file = pq.ParquetFile(path, pre_buffer=False)
    bounds = _group_starts(file)
    groups = range(bisect_right(bounds, rows.start) - 1, file.num_row_groups)
    start, stop = rows.start - bounds[groups.start], rows.stop - bounds[groups.start]
    held: list[pa.Table] = []
    for batch in file.iter_batches(size, list(groups), columns):
        if start < len(batch) and stop > 0:
            table = pa.concat_tables([*held, pa.table(batch[max(start, 0) : stop])])
            whole = len(table) if stop <= len(batch) else _last_slate(table)
            held = [table[whole:]]
            if whole:
                yield table[:whole]
        start, stop = start - len(batch), stop - len(batch)
        if stop <= 0:
            return


def read_rows(path: Path, rows: slice, columns: Sequence[str] | None = None) -> pa.Table:
    """These rows as one table. Only their row groups are read."""
    file = pq.ParquetFile(path, pre_buffer=False)
    bounds = _group_starts(file)
    groups = range(bisect_right(bounds, rows.start) - 1, bisect_left(bounds, rows.stop))
    table = file.read_row_groups(groups, columns, use_threads=False)
    return table.slice(rows.start - bounds[groups.start], rows.stop - rows.start)


class Column:
    """A column that stays on disk, to be indexed, sliced or bisected like an array."""

    def __init__(self, path: Path, name: str) -> None:
        file = pq.ParquetFile(path, pre_buffer=False)
        self._path, self._name, self._bounds = path, name, _group_starts(file)
        self._group = lru_cache(4)(lambda k: file.read_row_group(k, [name], use_threads=False)[0])

    def __len__(self) -> int:
        return self._bounds[-1]

    def __getitem__(self, rows: int | slice) -> Any:
        if isinstance(rows, slice):
            return read_rows(self._path, rows, [self._name])[0].to_numpy()
        row = range(len(self))[rows]
        group = bisect_right(self._bounds, row) - 1
        return self._group(group)[row - self._bounds[group]].as_py()


def slate_start(slates: Column | Array | None, row: int) -> int:
    """The first row of this row's slate."""
    if slates is None or not 0 < row < len(slates):
        return row
    rows = range(max(row - MAX_SLATE, 0), row + 1)
    return rows[bisect_left(rows, True, key=lambda other: slates[other] == slates[row])]


def _group_starts(file: pq.ParquetFile) -> list[int]:
    sizes = (file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))
    return [0, *accumulate(sizes)]


def _last_slate(table: pa.Table) -> int:
    """Where the last slate starts, which the next batch may continue."""
    if SLATE not in table.column_names or not table[SLATE][-1].is_valid:
        return len(table)
    return table[SLATE].index(table[SLATE][-1]).as_py()
