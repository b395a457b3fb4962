"""The labelled rows of an update: one or more exports, typed and merged into time order."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets import slates
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.joined import under_own_names
from leafclick.logs.io.batch import Batch, file_batches, filled_rows
from leafclick.logs.io.delta import refuse_unordered
from leafclick.logs.io.folders import find_files
from leafclick.logs.io.layout import find_layout
from leafclick.logs.io.sort import external_sort
from leafclick.schema import SECOND, SLATE, TIME, Array, EmptyFile

log = logging.getLogger(__name__)
EXPORT = "@export"  # the column with the number of each row's export
IN_MEMORY = 500_000  # rows. More are sorted on disk, and passed on in tables of about this many.


class Export(NamedTuple):
    """Rows that were written together. Equal rows within an export are separate impressions, and
    equal rows in two exports are one impression that was sent twice."""

    name: str
    tables: Iterable[pa.Table]  # typed and labelled


class RawExport(NamedTuple):
    name: str
    batches: Iterable[Batch]
    files: Sequence[Path]


class Arrivals(NamedTuple):
    names: list[str]  # of the exports
    times: Array  # of all the rows, sorted
    tables: Iterator[pa.Table]  # in time order, with EXPORT. Rows that share a time share a table.


def raw_exports(paths: Sequence[Path], dataset: Dataset, by_file: bool) -> list[RawExport]:
    """An export for each path, which may be a folder or a glob; or one for each file."""
    groups = []
    for path in paths:
        files = [file for file in find_files(path) if not is_empty(file, dataset)]
        if dataset.time is None:
            refuse_unordered(files)
        groups += [(file, [file]) for file in files] if by_file else [(path, files)]
    return [RawExport(str(path), _batches(files, dataset), files) for path, files in groups]


def is_empty(file: Path, dataset: Dataset) -> bool:
    """An hour with no traffic may leave such a file."""
    with suppress(EmptyFile):
        if file.stat().st_size:
            find_layout(file, dataset.read)
            return False
    log.info("%s is empty.", file)
    return True


def _batches(files: Sequence[Path], dataset: Dataset) -> Iterator[Batch]:
    for file in files:
        for batch in file_batches(file, dataset.read):
            yield under_own_names(filled_rows(batch), dataset)


def merge_exports(exports: Sequence[Export], dataset: Dataset) -> Arrivals:
    """Every row is read and checked before this returns."""
    times = [np.empty(0, np.int64)]

    def marked() -> Iterator[pa.Table]:
        rows = 0
        for number, export in enumerate(exports):
            first_row = rows
            for table in filter(len, export.tables):
                if not dataset.time:  # each export has counted its rows from 0
                    table = with_column(table, TIME, pc.add(table[TIME], first_row * SECOND))
                if dataset.slate:  # two exports may use one id for different slates
                    ids = pc.binary_join_element_wise(str(number), table[SLATE], ":")
                    table = with_column(table, SLATE, ids)
                rows += len(table)
                times.append(table[TIME].to_numpy())
                yield table.append_column(EXPORT, pa.array(np.full(len(table), number, np.int32)))

    tables = _whole_times(map(_unmarked, _sorted(marked(), dataset)))
    first = next(tables, None)
    names = [export.name for export in exports]
    return Arrivals(names, np.sort(np.concatenate(times)), chain([first] if first else [], tables))


def _sorted(tables: Iterator[pa.Table], dataset: Dataset) -> Iterator[pa.Table]:
    held, rows = [], 0
    for table in tables:
        held.append(table)
        rows += len(table)
        if rows > IN_MEMORY:
            break
    if rows > IN_MEMORY:
        ordered = external_sort(chain(held, tables), TIME, SLATE if dataset.slate else None)
        if dataset.slate:
            ordered = slates.with_checked_times(slates.whole_slates(ordered, dataset), dataset)
    else:
        whole = [pa.concat_tables(held)] if held else []
        ordered = map(slates.in_time_order, slates.with_checked_times(whole, dataset))
        if dataset.slate:
            ordered = slates.whole_slates(ordered, dataset)
    return filter(len, ordered)


def _unmarked(table: pa.Table) -> pa.Table:
    if SLATE not in table.column_names:
        return table
    ids = pc.list_element(pc.split_pattern(table[SLATE], ":", max_splits=1), 1)
    return with_column(table, SLATE, ids)


def _whole_times(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, in large tables that end only where the time changes."""
    held: list[pa.Table] = []
    for table in tables:
        if held and sum(map(len, held)) > IN_MEMORY:
            tied = int(np.searchsorted(table[TIME].to_numpy(), held[-1][TIME][-1].as_py(), "right"))
            if tied < len(table):
                yield pa.concat_tables([*held, table[:tied]])
                held, table = [], table[tied:]
        held.append(table)
    if held:
        yield pa.concat_tables(held)


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The table, with this column replaced."""
    return table.set_column(table.column_names.index(name), name, values)
