"""The keys of a dataset file whose defaults come from the log's first rows. No label is read."""

from contextlib import closing

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.columns import read_columns
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import log_files
from leafclick.logs.datasets.shown import one_row_per_item
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import file_batches

_ROWS = 50_000
_COPIED_VALUES = 10_000_000  # of a list that rows share. With more, fewer rows are read.


def with_defaults(dataset: Dataset) -> Dataset:
    """The dataset, with the settings that its columns lack, such as `flags`, filled in."""
    lacking = [role for role in dataset.roles if role.lacks_defaults()]
    if lacking and (head := _head(dataset, [role.name for role in lacking])) is not None:
        for role in lacking:
            dataset = role.with_defaults(dataset, values.plain(head[role.name]))
    return dataset


def _head(dataset: Dataset, names: list[str]) -> pa.Table | None:
    side_tables, parts, rows = load_side_tables(dataset), [], 0
    clock = dataset.time if any(side.valid_from for side in dataset.side_tables) else None
    for path in log_files(dataset):
        with closing(file_batches(path, dataset.read)) as batches:
            for batch in batches:
                batch = batch.without_empty_rows()
                if dataset.shown:
                    batch = one_row_per_item(batch, dataset, rows, labelled=False)
                times = batch.times(clock, dataset.read) if clock else None
                columns, _ = read_columns(batch, names, dataset, side_tables, times)
                wanted = min(_ROWS - rows, *map(_rows_to_copy, columns.values()))
                parts.append(pa.table({n: values.plain(c[:wanted]) for n, c in columns.items()}))
                if (rows := rows + len(batch)) >= _ROWS or wanted < len(batch):
                    return pa.concat_tables(parts)
    return pa.concat_tables(parts) if rows else None


def _rows_to_copy(column: pa.Array) -> int:
    if not (isinstance(column, pa.DictionaryArray) and lists.is_list(column.dictionary)):
        return _ROWS
    copied = np.cumsum(lists.lengths(column.dictionary)[column.indices.to_numpy()])
    return int(np.searchsorted(copied, _COPIED_VALUES)) + 1
