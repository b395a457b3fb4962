"""A batch's features as typed columns, side tables joined: one path for training and scoring."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset, SideTable, side_files
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches, shown
from leafclick.schema import SEGMENT, TIME, InputError

KEY = "@key"  # the first column of a typed side table, whose rows are sorted by it


def load_side_tables(dataset: Dataset) -> list[pa.Table]:
    """Each side table's key and the feature columns that it supplies, typed."""
    sides = zip(dataset.side_tables, side_files(dataset), strict=True)
    return [_load_side_table(side, path, dataset) for side, path in sides]


def _load_side_table(side: SideTable, path: Path, dataset: Dataset) -> pa.Table:
    own_key = side.own_key or side.key
    keys = {own_key, *(other.key for other in dataset.side_tables)}
    parts = []
    for batch in file_batches(path, dataset.read.model_copy(update={"names": ()})):
        batch = batch.without_empty_rows()
        names = [
            name
            for name in (*dataset.features, *dataset.segments)
            if name not in keys and batch.has(name)
        ]
        key = batch.read(own_key, _side_keys, dataset.read.decimal)
        parts.append(pa.table({KEY: key} | {name: _typed(batch, name, dataset) for name in names}))
    table = pa.concat_tables(parts).sort_by(KEY).combine_chunks()
    repeated = table[KEY][1:].filter(pc.equal(table[KEY][1:], table[KEY][:-1]))
    if len(repeated):
        raise InputError(
            f"{path}, column {own_key!r}: the key {shown(repeated[0].as_py())} is on more than "
            "one row, so a join would multiply impressions. Keep one row for each key."
        )
    return table


def _side_keys(raw: pa.Array, decimal: str) -> pa.Array:
    keys = values.categories(raw, (), decimal)
    values.refuse(keys.is_null(), "is not a key. Give the row one, or remove it")
    return keys


def _typed(batch: Batch, name: str, dataset: Dataset) -> pa.Array:
    missing = dataset.missing + dataset.missing_in.get(name, ())
    if dataset.columns.get(name) in ("numeric", "count"):
        return read_numbers(batch, name, dataset)
    return batch.read(name, values.categories, missing, dataset.read.decimal)


def read_numbers(batch: Batch, name: str, dataset: Dataset) -> pa.Array:
    missing = dataset.missing + dataset.missing_in.get(name, ())
    marks = (".", None) if batch.is_json else (dataset.read.decimal, dataset.read.thousands)
    return batch.read(name, values.numbers, missing, *marks)


def typed(
    batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table], segments: Sequence[str] = ()
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The time and the features of a batch; and for each side file, the rows it has no match for.

    A column that the rows carry themselves is used as it is, and is not looked up.
    """
    joined: dict[str, pa.Array] = {}
    unmatched, needed = {}, {*dataset.features, *segments}
    for side, table in zip(dataset.side_tables, side_tables, strict=True):
        wanted = [name for name in table.column_names[1:] if not batch.has(name)]
        if wanted := [name for name in wanted if name in needed and name not in joined]:
            keys = batch.read(side.key, values.categories, (), dataset.read.decimal)
            places = _find(keys, values.plain(table[KEY]))
            joined.update(zip(wanted, table.select(wanted).take(places).columns, strict=True))
            unmatched[side.file] = places.is_null()
    columns = {}
    if dataset.time:
        columns[TIME] = batch.times(dataset.time, dataset.read)
    if dataset.position and not batch.has(dataset.position):
        joined[dataset.position] = pa.nulls(len(batch), pa.float64())
    for name in dataset.features:
        columns[name] = joined[name] if name in joined else _typed(batch, name, dataset)
    for name in segments:
        column = joined[name] if name in joined else _typed(batch, name, dataset)
        columns[SEGMENT + name] = values.text(values.plain(column))
    return columns, unmatched


def _find(keys: pa.Array, known: pa.Array) -> pa.Array:
    """Each key's place among the sorted `known`, or null. A search needs no index to be built."""
    if len(known) == 0:
        return pa.nulls(len(keys), pa.uint64())
    places = pc.min_element_wise(pc.search_sorted(known, keys), pa.scalar(len(known) - 1, "uint64"))
    return pc.if_else(pc.equal(known.take(places), keys), places, pa.scalar(None, pa.uint64()))
