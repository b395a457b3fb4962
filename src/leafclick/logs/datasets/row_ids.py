"""Row ids: what tells a later version of a row from another row."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io.batch import Batch
from leafclick.schema import ROW_ID, TIME, Array

SEPARATOR = "\x1f"


def row_ids(batch: Batch, dataset: Dataset, typed: Mapping[str, pa.Array]) -> pa.Array:
    """The columns of `dataset.row_id` as one text; null if any of them is missing.

    Where a row lists the items of a page view, its id is the page's, so each item is added.
    """
    parts = []
    for name in dataset.row_id:
        if dataset.time and name == dataset.time.column:
            parts.append(typed[TIME].cast(pa.string()))  # the same in every spelling
        elif name in typed:
            parts.append(typed[name].cast(pa.string()))
        else:
            parts.append(batch.categories(name, dataset.read, dataset.role(name).missing))
    if dataset.shown and dataset.position:
        for name in (dataset.shown, dataset.position):
            parts.append(typed[name].cast(pa.string()).fill_null(""))
    return pc.binary_join_element_wise(*parts, SEPARATOR)


def last_versions(tables: Iterable[pa.Table]) -> Array:
    """Which rows of these tables no later row replaces. This takes some 30 bytes for each row."""
    hashes, has_id = [], []
    for table in tables:
        hashes.append(np.fromiter(map(hash, table[ROW_ID].to_pylist()), np.int64, len(table)))
        has_id.append(table[ROW_ID].is_valid().to_numpy())
    is_last = ~np.concatenate(has_id)
    _, from_the_end = np.unique(np.concatenate(hashes)[::-1], return_index=True)
    is_last[len(is_last) - 1 - from_the_end] = True
    return is_last


def only(tables: Iterable[pa.Table], kept: Array) -> Iterator[pa.Table]:
    """`kept` has a flag for each row of all the tables."""
    start = 0
    for table in tables:
        yield table.filter(kept[start : start + len(table)])
        start += len(table)
