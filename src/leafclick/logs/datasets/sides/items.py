"""The items of a row's list, looked up in a side table: the topics of what a user has read."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.matches import Match, shared
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io import lists, values
from leafclick.schema import Array, InputError


def listed_table(
    match: Match, dataset: Dataset, stores: Sequence[SideStore]
) -> tuple[SideTable, SideStore]:
    """The table whose keys the lists of a match hold."""
    for side, store in zip(dataset.side_tables, stores, strict=True):
        if side.key == match.key and match.column in store.columns:
            return side, store
    raise InputError(
        f"matches: no side table with the key {match.key!r} has the column {match.column!r}, so "
        f"the items of {match.listed!r} cannot be looked up. Add that column to the table."
    )


def looked_up_lists(
    listed: pa.Array, column: str, side: SideTable, store: SideStore, times: Array
) -> pa.DictionaryArray:
    """Lists of a table's keys, as lists of their values in one column at each row's time."""
    distinct, list_of_row = shared(listed)
    list_times = np.zeros(len(distinct), np.int64)
    if side.valid_from:  # rows then share a list only if they share a time too
        pairs, list_of_row = np.unique(np.c_[list_of_row, times], axis=0, return_inverse=True)
        distinct, list_times = distinct.take(pairs[:, 0]), pairs[:, 1]
    sizes = lists.lengths(distinct)
    numbers = store.find(values.plain(distinct.flatten()), list_times.repeat(sizes))
    found, places = store.distinct_rows(numbers, [column])
    items = values.plain(found[column]).take(places)
    return pa.DictionaryArray.from_arrays(list_of_row, lists.from_items(items, sizes))
