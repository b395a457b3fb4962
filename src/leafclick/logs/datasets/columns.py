"""A batch's features as typed columns, with side tables joined: the general path.

Training and files always come this way. Small requests first try the fast path, in `requests/`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.matches import match_features
from leafclick.logs.datasets.roles.timestamp import age
from leafclick.logs.datasets.sides.items import listed_table, looked_up_lists
from leafclick.logs.datasets.sides.join import Unmatched, is_blank, join
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch
from leafclick.schema import OWN, SEGMENT, TIME, Array


def typed(
    batch: Batch,
    dataset: Dataset,
    side_tables: Sequence[SideStore],
    segments: Sequence[str] = (),
    times: pa.Array | None = None,
) -> tuple[dict[str, pa.Array], Unmatched]:
    """The time and features of a batch, and the rows that each side table has no match for.

    `times` are for rows whose time is known already.
    """
    if times is None and dataset.time:
        times = batch.times(dataset.time, dataset.read)
    columns = {} if times is None else {TIME: times}
    names = [*dataset.features, *segments]
    read, unmatched = read_columns(batch, names, dataset, side_tables, times)
    for role in dataset.roles:
        column = read[role.name]
        if isinstance(column, pa.DictionaryArray):
            features = [one.take(column.indices) for one in role.to_features(column.dictionary)]
        else:
            features = list(role.to_features(values.plain(column)))
        columns.update(zip(role.features(), features, strict=True))
    if times is not None:
        for name in dataset.ages:
            hours = age(columns[name].to_numpy(zero_copy_only=False), times.to_numpy())
            columns[name] = pa.array(hours, from_pandas=True)
    for match in dataset.matches:
        listed = read[match.listed]
        if match.key:
            side, store = listed_table(match, dataset, side_tables)
            listed = looked_up_lists(listed, match.column, side, store, _moments(batch, times))
        found = match_features(read[match.column], listed)
        columns.update(zip(match.features(), found, strict=True))
    for name in segments:
        columns[SEGMENT + name] = values.text(values.plain(read[name]))
    return columns, unmatched


def read_columns(
    batch: Batch,
    names: Sequence[str],
    dataset: Dataset,
    side_tables: Sequence[SideStore],
    times: pa.Array | None,
) -> tuple[dict[str, pa.Array], Unmatched]:
    """What each column's role reads from a row or, if the row has no value, from a side table.

    A value that many rows share is not copied for each: such a column is dictionary-encoded.
    A model's table has scored its texts and vectors already, and gives those scores in their place.
    """
    columns: dict[str, pa.Array] = {}
    unmatched = {}
    moments = _moments(batch, times)
    only_scores = [role.name for role in dataset.scored_roles if len(role.features()) == 1]
    for side, store in zip(dataset.side_tables, side_tables, strict=True):
        wanted = [name for name in store.columns if name in names and name not in columns]
        own = {name: _own_column(batch, name, dataset) for name in wanted if batch.has(name)}
        can_fill = batch.has(side.key) and any(is_blank(column).any() for column in own.values())
        if len(own) == len(wanted) and not can_fill:
            columns |= own
            continue
        keys = _or_missing(batch, side.key).categories(side.key, dataset.read)
        scored = [name for name in only_scores if name in wanted and name not in own]
        scored = scored if store.is_packed else []
        joined, unmatched[side] = join(store, keys, moments, wanted, own, scored)
        columns |= joined
    for name in names:
        if name not in columns:
            columns[name] = _own_column(batch, name, dataset)
    return columns, unmatched


def own_value_flags(
    batch: Batch, dataset: Dataset, side_tables: Sequence[SideStore]
) -> dict[str, pa.Array]:
    """For each feature that a side table can supply, which rows have a value of their own."""
    flags: dict[str, pa.Array] = {}
    for role in dataset.roles:
        if any(role.name in store.columns for store in side_tables):
            is_own = np.zeros(len(batch), bool)
            if batch.has(role.name):
                is_own = ~is_blank(_own_column(batch, role.name, dataset))
            flags |= {OWN + feature: pa.array(is_own) for feature in role.features()}
    return flags


def _moments(batch: Batch, times: pa.Array | None) -> Array:
    return np.zeros(len(batch), np.int64) if times is None else times.to_numpy()


def _own_column(batch: Batch, name: str, dataset: Dataset) -> pa.Array:
    if (shared := batch.shared_lists(name)) is not None:
        return shared
    return dataset.role(name).read(_or_missing(batch, name, optional=name == dataset.position))


def _or_missing(batch: Batch, name: str, optional: bool = False) -> Batch:
    """JSON writers may leave out a key whose value is null."""
    if (optional or batch.is_json) and not batch.has(name):
        if (record := name.rpartition(".")[0]) and not optional:
            batch.refuse_plain_values(record, name)
        return replace(batch, table=pa.table({name: pa.nulls(len(batch), pa.string())}))
    return batch


def absent_columns(batch: Batch, dataset: Dataset, side_tables: Sequence[SideStore]) -> list[str]:
    """The features that `typed` takes as missing, because no line of a JSON file has them."""
    if not batch.is_json:
        return []
    optional = {dataset.position, *(name for store in side_tables for name in store.columns)}
    needed = [name for name in dataset.features if name not in optional]
    return [name for name in needed if not batch.has(name)]
