"""When two typed rows, or two slates, are the same one."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.features import ties
from leafclick.features.keys import MISSING, keys_of
from leafclick.logs.datasets.arrivals import with_column
from leafclick.schema import HOUR, LABEL, OWN, ROW_ID, SLATE, TIME, WEIGHT, Array

OUTCOME = (LABEL, WEIGHT)
LONGEST_SLATE = HOUR  # rows with one slate id that are further apart are different slates


def impression_hashes(table: pa.Table, without: Collection[str]) -> Array:
    """A hash of each row's time, slate and features: of all but its outcome.

    It is `without` the features from side tables, which may change before a row is sent again.
    """
    features = (name for name in table.column_names if name == SLATE or not _is_ours(name))
    columns = [_as_integers(table[name]) for name in sorted(features) if name not in without]
    return ties.mixed(table[TIME].to_numpy(), *columns)


def with_outcomes(hashes: Array, table: pa.Table) -> Array:
    """The `impression_hashes` of a table, made into hashes of its whole rows."""
    outcome = [_as_integers(table[name]) for name in OUTCOME if name in table.column_names]
    return ties.mixed(hashes, *outcome)


def with_own_values(hashes: Array, table: pa.Table) -> Array:
    """With the values that rows carry in place of a side table's, since a revision may change only
    those. A row with no id is the same row whether it carries them or not."""
    for flag in [name for name in table.column_names if name.startswith(OWN)]:
        is_own = pc.and_(table[flag].fill_null(False), table[ROW_ID].is_valid()).to_numpy()
        if is_own.any():
            feature = _as_integers(table[flag.removeprefix(OWN)])
            hashes = np.where(is_own, ties.mixed(hashes, feature), hashes)
    return hashes


def id_hashes(table: pa.Table) -> Array:
    """MISSING for a row that has no id."""
    if ROW_ID not in table.column_names:
        return np.full(len(table), MISSING, np.uint64)
    return keys_of([table[ROW_ID]])


def _is_ours(name: str) -> bool:
    return name in (LABEL, TIME, WEIGHT, ROW_ID, "@export", "@status") or name.startswith(OWN)


def _as_integers(column: pa.ChunkedArray) -> Array:
    if pa.types.is_string(column.type):
        return keys_of([column])
    return ties.as_bits(column.to_numpy().astype(np.float64))


def name_slates(table: pa.Table, exports: Array, joined: Collection[str]) -> pa.Table:
    """A slate with no id of its own is named by its row number, which depends on the file that it
    came in. Name it after its rows instead: after their ids, or else their values."""
    if SLATE not in table.column_names:
        return table
    is_unnamed = pc.match_substring_regex(table[SLATE], r"^@\d+$").combine_chunks()
    if not is_unnamed.true_count:
        return table
    rows, exports = table.filter(is_unnamed), exports[is_unnamed.to_numpy(False)].astype(np.int64)
    ids, values = id_hashes(rows), with_outcomes(impression_hashes(rows, {SLATE, *joined}), rows)
    numbered = ties.mixed(keys_of([rows[SLATE]]), exports)
    _, first_rows, slates = np.unique(numbered, return_index=True, return_inverse=True)
    contents = np.zeros(len(first_rows), np.uint64)
    np.add.at(contents, slates, np.where(ids == MISSING, values, ids))
    # Equal slates in one export are different page views.
    names = ties.mixed(contents, ties.earlier_copies(ties.mixed(contents, exports[first_rows])))
    texts = pc.binary_join_element_wise("@#", pa.array(names[slates]).cast(pa.string()), "")
    renamed = pc.replace_with_mask(table[SLATE].combine_chunks(), is_unnamed, texts)
    return with_column(table, SLATE, renamed)


def join_slates(table: pa.Table) -> pa.Table:
    """Give each row its slate's earliest time, though the slate came in several exports."""
    if SLATE not in table.column_names:
        return table
    keys, times = keys_of([table[SLATE]]), table[TIME].to_numpy()
    order = np.lexsort([times, keys])
    keys, times, starts_slate = keys[order], times[order], np.ones(len(order), bool)
    starts_slate[1:] = (keys[1:] != keys[:-1]) | (np.diff(times) > LONGEST_SLATE)
    earliest = np.empty_like(times)
    earliest[order] = times[starts_slate][np.cumsum(starts_slate) - 1]
    return with_column(table, TIME, pa.array(earliest))


def slate_hashes(table: pa.Table) -> Array:
    """After `join_slates`, a slate is an id at a time. In a log without slates, each row is one."""
    if SLATE not in table.column_names:
        return np.arange(len(table))
    return ties.mixed(keys_of([table[SLATE]]), table[TIME].to_numpy())


def with_distinct_slates(table: pa.Table) -> pa.Table:
    """For `Featurizer.keyed`, which tells slates apart by their ids alone."""
    if SLATE not in table.column_names:
        return table
    ids = pc.binary_join_element_wise(table[TIME].cast(pa.string()), table[SLATE], ":")
    return with_column(table, SLATE, ids)
