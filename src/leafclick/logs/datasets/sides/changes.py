"""What some rows change in a side table."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.sides.store import KEY, NO_ROW, VALID_FROM, SideStore
from leafclick.logs.io import lists, values
from leafclick.schema import Array


class Changes(NamedTuple):
    rows: pa.Table  # with every column of the table
    is_new: Array  # for each row: the table has none with its key and time. Else it replaces one.
    is_unmatched: Array  # for each row: the table has none in force for its key at its time


def find_changes(store: SideStore, given: pa.Table) -> Changes:
    """Those of the given rows that the table does not have already. In a column that was not given,
    a row keeps the value in force for its key at its time."""
    numbers = store.find(values.plain(given[KEY]), given[VALID_FROM].to_numpy())
    distinct, places = store.distinct_rows(numbers, [VALID_FROM, *store.columns])
    current = distinct.take(places)
    columns = {KEY: given[KEY], VALID_FROM: given[VALID_FROM]}
    for name in store.columns:
        is_given = name in given.column_names
        columns[name] = given[name].cast(current[name].type) if is_given else current[name]
    rows = pa.table(columns)
    is_change = ~same_rows(current, rows)
    is_new = ~same_rows(current.select([VALID_FROM]), rows)
    return Changes(rows.filter(is_change), is_new[is_change], numbers[is_change] == NO_ROW)


def same_rows(these: pa.Table, those: pa.Table) -> Array:
    """Whether each row has the same values in both tables, in the columns of the first."""
    is_same = np.ones(len(these), bool)
    for name in these.column_names:
        is_same &= _same_values(values.plain(these[name]), values.plain(those[name]))
    return is_same


def _same_values(these: pa.Array, those: pa.Array) -> Array:
    if not lists.is_list(these):
        both_missing = pc.and_(these.is_null(), those.is_null())
        return pc.coalesce(pc.equal(these, those), both_missing).to_numpy(zero_copy_only=False)
    is_same = lists.lengths(these) == lists.lengths(those)
    these, those = these.filter(is_same), those.filter(is_same)
    differs = ~_same_values(these.flatten(), those.flatten())
    is_same[np.flatnonzero(is_same)[lists.parents(these)[differs]]] = False
    return is_same
