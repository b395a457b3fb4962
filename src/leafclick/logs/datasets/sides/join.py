"""A batch's columns from a side table: a row's own value where it has one, else the table's."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.sides.store import NO_ROW, SideStore
from leafclick.logs.io import lists, values
from leafclick.schema import SIDE_KEY, Array

# For each table and each row: null, unless the row needed the table and has no match. It is then
# the row's key, which is "" if it has none.
Unmatched = dict[SideTable, pa.Array]


def join(
    store: SideStore,
    keys: pa.Array,
    times: Array,
    names: Sequence[str],
    own: Mapping[str, pa.Array],
    scored: Sequence[str],
) -> tuple[dict[str, pa.Array], pa.Array]:
    """The named columns, and the table's entry of `Unmatched`. The rows carry the `own` columns.

    The columns are dictionary-encoded, so that a value is not copied for each of its rows. But
    those that are `scored` come as the scores that the table has packed.
    """
    numbers = store.find(keys, times)
    columns = {name: store.scores(numbers, name) for name in scored}
    found, places = store.distinct_rows(numbers, [name for name in names if name not in scored])
    is_described = np.zeros(len(keys), bool)
    for name in found.column_names:
        indices, dictionary = places, values.plain(found[name])
        if name in own:
            own_indices, own_values = _encoded(own[name])
            has_value = ~is_blank(own[name])
            indices = np.where(has_value, own_indices, len(own_values) + places)
            dictionary = pa.concat_arrays([own_values, dictionary.cast(own_values.type)])
            is_described |= has_value
        columns[name] = pa.DictionaryArray.from_arrays(indices, dictionary)
    # Rows that carry every column need no match, even if some of their values are missing.
    is_unmatched = (numbers == NO_ROW) & ~(is_described & (len(own) == len(names)))
    return columns, pc.if_else(is_unmatched, keys.fill_null(""), values.NO_TEXT)


def key_columns(dataset: Dataset) -> dict[str, str]:
    """For each side table's key, the column of a labelled log that holds it."""
    keys = [side.key for side in dataset.side_tables]
    return {k: k if dataset.columns.get(k) == "categorical" else SIDE_KEY + k for k in keys}


def missing_keys(unmatched: Unmatched) -> dict[SideTable, list[str]]:
    """As `MissingKeys` counts them. A row with no key is left out, since no update could help."""
    return {side: k.filter(pc.not_equal(k, "")).to_pylist() for side, k in unmatched.items()}


def is_blank(column: pa.Array) -> Array:
    """Which values are missing, or are empty lists: a text file cannot tell those apart."""
    if isinstance(column, pa.DictionaryArray):
        return is_blank(column.dictionary)[column.indices.to_numpy()]
    if lists.is_list(column):
        return lists.lengths(column) == 0
    return column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def _encoded(column: pa.Array) -> tuple[Array, pa.Array]:
    if isinstance(column, pa.DictionaryArray):
        return column.indices.to_numpy(), column.dictionary
    return np.arange(len(column)), column
