"""A batch's features as typed columns, side tables joined: one path for training and scoring."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets import multi
from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.files import side_files
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch, file_batches, shown
from leafclick.logs.io.options import Reading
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
        key = batch.read(own_key, _side_keys, dataset.read)
        parts.append(pa.table({KEY: key} | {name: _typed(batch, name, dataset) for name in names}))
    table = pa.concat_tables(parts, promote_options="default").sort_by(KEY).combine_chunks()
    repeated = table[KEY][1:].filter(pc.equal(table[KEY][1:], table[KEY][:-1]))
    if len(repeated):
        raise InputError(
            f"{path}, column {own_key!r}: the key {shown(repeated[0].as_py())} is on more than "
            "one row, so a join would multiply impressions. Keep one row for each key."
        )
    return table


def _side_keys(raw: pa.Array, reading: Reading) -> pa.Array:
    keys = values.categories(raw, (), reading.decimal, reading.version)
    values.refuse(keys.is_null(), "is not a key. Give the row one, or remove it")
    return keys


def typed(
    batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table], segments: Sequence[str] = ()
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The time and features of a batch; and for each side file, the rows it has no match for."""
    columns = {TIME: batch.times(dataset.time, dataset.read)} if dataset.time else {}
    features = dataset.features
    read, unmatched = read_columns(batch, [*features, *segments], dataset, side_tables)
    for name, role in features.items():
        if role == "multi":
            common = dataset.common_values.get(name, ())
            columns |= multi.features(name, values.plain(read[name]), common)
        else:
            columns[name] = read[name]
    for name in segments:
        columns[SEGMENT + name] = values.text(values.plain(read[name]))
    return columns, unmatched


def read_columns(
    batch: Batch, names: Sequence[str], dataset: Dataset, side_tables: Sequence[pa.Table]
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """A column that the rows carry themselves is used as it is, and is not looked up."""
    columns: dict[str, pa.Array] = {}
    unmatched = {}
    for side, table in zip(dataset.side_tables, side_tables, strict=True):
        wanted = [name for name in table.column_names[1:] if name in names and name not in columns]
        if wanted := [name for name in wanted if not batch.has(name)]:
            reading = dataset.read
            keys = _or_missing(batch, side.key).read(
                side.key, values.categories, (), reading.decimal, reading.version
            )
            places = _find(keys, values.plain(table[KEY]))
            columns.update(zip(wanted, table.select(wanted).take(places).columns, strict=True))
            unmatched[side.file] = places.is_null()
    for name in names:
        if name not in columns:
            optional = name == dataset.position
            columns[name] = _typed(_or_missing(batch, name, optional), name, dataset)
    return columns, unmatched


def _or_missing(batch: Batch, name: str, optional: bool = False) -> Batch:
    """JSON writers may leave out a key whose value is null."""
    if (optional or batch.is_json) and not batch.has(name):
        return replace(batch, table=pa.table({name: pa.nulls(len(batch), pa.string())}))
    return batch


def absent_columns(batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table]) -> list[str]:
    """The features that `typed` takes as missing, because no line of a JSON file has them."""
    if not batch.is_json:
        return []
    optional = {dataset.position, *(name for table in side_tables for name in table.column_names)}
    needed = [name for name in dataset.features if name not in optional]
    return [name for name in needed if not batch.has(name)]


def _typed(batch: Batch, name: str, dataset: Dataset) -> pa.Array:
    role, reading = dataset.columns.get(name), dataset.read
    if role in ("numeric", "count"):
        return read_numbers(batch, name, dataset)
    missing = dataset.missing + dataset.missing_in.get(name, ())
    if role == "multi":
        items, rows = batch.read(name, lists.categories, reading.list_separators, missing)
        return lists.from_items(items, np.bincount(rows, minlength=len(batch)))
    categories = batch.read(name, values.categories, missing, reading.decimal, reading.version)
    return values.flags(categories) if name in (dataset.flags or ()) else categories


def read_numbers(batch: Batch, name: str, dataset: Dataset) -> pa.Array:
    missing = dataset.missing + dataset.missing_in.get(name, ())
    marks = (".", None) if batch.is_json else (dataset.read.decimal, dataset.read.thousands)
    return batch.read(name, values.numbers, missing, *marks)


def _find(keys: pa.Array, known: pa.Array) -> pa.Array:
    """Each key's place among the sorted `known`, or null. A search needs no index to be built."""
    if len(known) == 0:
        return pa.nulls(len(keys), pa.uint64())
    places = pc.min_element_wise(pc.search_sorted(known, keys), pa.scalar(len(known) - 1, "uint64"))
    return pc.if_else(pc.equal(known.take(places), keys), places, pa.scalar(None, pa.uint64()))
