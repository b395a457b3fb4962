"""A batch's features as typed columns, with side tables joined: the general path.

Training and files always come this way. Small requests first try the fast path, in `requests/`.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.files import side_files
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
        key = batch.categories(own_key, dataset.read)
        batch.refuse(own_key, key.is_null(), "is not a key. Give the row one, or remove it")
        columns = {name: dataset.role(name).read(batch) for name in names}
        parts.append(pa.table({KEY: key} | columns))
    table = pa.concat_tables(parts, promote_options="default").sort_by(KEY).combine_chunks()
    repeated = table[KEY][1:].filter(pc.equal(table[KEY][1:], table[KEY][:-1]))
    if len(repeated):
        raise InputError(
            f"{path}, column {own_key!r}: the key {shown(repeated[0].as_py())} is on more than "
            "one row, so a join would multiply impressions. Keep one row for each key."
        )
    return table


def typed(
    batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table], segments: Sequence[str] = ()
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The time and features of a batch; and for each side file, the rows it has no match for."""
    columns = {TIME: batch.times(dataset.time, dataset.read)} if dataset.time else {}
    read, unmatched = read_columns(batch, [*dataset.features, *segments], dataset, side_tables)
    for role in dataset.roles:
        column = read[role.name]
        if isinstance(column, pa.DictionaryArray):
            features = [one.take(column.indices) for one in role.to_features(column.dictionary)]
        else:
            features = list(role.to_features(values.plain(column)))
        columns.update(zip(role.features(), features, strict=True))
    for name in segments:
        columns[SEGMENT + name] = values.text(values.plain(read[name]))
    return columns, unmatched


def read_columns(
    batch: Batch, names: Sequence[str], dataset: Dataset, side_tables: Sequence[pa.Table]
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """A column that the rows carry themselves is used as it is, and is not looked up.

    A list that many rows share is not copied for each: such a column is dictionary-encoded.
    """
    columns: dict[str, pa.Array] = {}
    unmatched = {}
    for side, table in zip(dataset.side_tables, side_tables, strict=True):
        wanted = [name for name in table.column_names[1:] if name in names and name not in columns]
        if wanted := [name for name in wanted if not batch.has(name)]:
            keys = _or_missing(batch, side.key).categories(side.key, dataset.read)
            rows = _find(keys, values.plain(table[KEY]))
            columns |= {name: _looked_up(table[name], rows) for name in wanted}
            unmatched[side.file] = rows.is_null()
    for name in names:
        if name not in columns and (shared := batch.shared_lists(name)) is not None:
            columns[name] = shared
        elif name not in columns:
            optional = name == dataset.position
            columns[name] = dataset.role(name).read(_or_missing(batch, name, optional))
    return columns, unmatched


def _looked_up(column: pa.ChunkedArray, rows: pa.Array) -> pa.Array:
    if not pa.types.is_nested(column.type):
        return column.take(rows)
    distinct = rows.dictionary_encode(null_encoding="encode")
    found = values.plain(column.take(distinct.dictionary))
    return pa.DictionaryArray.from_arrays(distinct.indices, found)


def _or_missing(batch: Batch, name: str, optional: bool = False) -> Batch:
    """JSON writers may leave out a key whose value is null."""
    if (optional or batch.is_json) and not batch.has(name):
        if (record := name.rpartition(".")[0]) and not optional:
            batch.refuse_plain_values(record, name)
        return replace(batch, table=pa.table({name: pa.nulls(len(batch), pa.string())}))
    return batch


def absent_columns(batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table]) -> list[str]:
    """The features that `typed` takes as missing, because no line of a JSON file has them."""
    if not batch.is_json:
        return []
    optional = {dataset.position, *(name for table in side_tables for name in table.column_names)}
    needed = [name for name in dataset.features if name not in optional]
    return [name for name in needed if not batch.has(name)]


def _find(keys: pa.Array, known: pa.Array) -> pa.Array:
    """Each key's place among the sorted `known`, or null. A search needs no index to be built."""
    if len(known) == 0:
        return pa.nulls(len(keys), pa.uint64())
    places = pc.min_element_wise(pc.search_sorted(known, keys), pa.scalar(len(known) - 1, "uint64"))
    return pc.if_else(pc.equal(known.take(places), keys), places, pa.scalar(None, pa.uint64()))
