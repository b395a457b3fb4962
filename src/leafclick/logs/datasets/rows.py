"""Raw rows as typed ones, with their side tables joined: one path for training and scoring."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Clock, Dataset, Reading, SideTable, side_files
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches, shown
from leafclick.logs.io.layout import check_names, match
from leafclick.logs.io.times import microseconds_utc
from leafclick.schema import TIME, InputError

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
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
        names = [name for name in dataset.features if name not in keys and batch.has(name)]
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
    if dataset.columns[name] == "categorical":
        return batch.read(name, values.categories, missing, dataset.read.decimal)
    marks = (".", None) if batch.is_json else (dataset.read.decimal, dataset.read.thousands)
    return batch.read(name, values.numbers, missing, *marks)


def typed(
    batch: Batch, dataset: Dataset, side_tables: Sequence[pa.Table]
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The time and the features of a batch; and for each side file, the rows it has no match for.

    A column that the rows carry themselves is used as it is, and is not looked up.
    """
    joined: dict[str, pa.Array] = {}
    unmatched = {}
    for side, table in zip(dataset.side_tables, side_tables, strict=True):
        wanted = [name for name in table.column_names[1:] if not batch.has(name)]
        if wanted := [name for name in wanted if name not in joined]:
            keys = batch.read(side.key, values.categories, (), dataset.read.decimal)
            places = _find(keys, values.plain(table[KEY]))
            joined.update(zip(wanted, table.select(wanted).take(places).columns, strict=True))
            unmatched[side.file] = places.is_null()
    columns = {}
    if clock := dataset.time:
        timed = batch.timed_by_path(clock)
        columns[TIME] = timed.read(clock.column, microseconds_utc, clock, dataset.read.decimal)
    for name in dataset.features:
        columns[name] = joined[name] if name in joined else _typed(batch, name, dataset)
    return columns, unmatched


def _find(keys: pa.Array, known: pa.Array) -> pa.Array:
    """Each key's place among the sorted `known`, or null. A search needs no index to be built."""
    if len(known) == 0:
        return pa.nulls(len(keys), pa.uint64())
    places = pc.min_element_wise(pc.search_sorted(known, keys), pa.scalar(len(known) - 1, "uint64"))
    return pc.if_else(pc.equal(known.take(places), keys), places, pa.scalar(None, pa.uint64()))


def typed_batches(
    path: Path, dataset: Dataset, side_tables: Sequence[pa.Table]
) -> Iterator[pa.Table]:
    """Type a file for scoring, in its own order.

    A row of empty cells is an impression with nothing known, unless it would need a time.
    """
    for batch in file_batches(path, dataset.read, optional=dataset.label):
        if dataset.time and not dataset.time.from_path:
            batch = filled_rows(batch)
        yield pa.table(typed(batch, dataset, side_tables)[0])


def filled_rows(batch: Batch) -> Batch:
    batch = batch.without_empty_rows()
    if batch.empty:
        log.warning(
            "%s: passed over %d rows in which every cell is empty", batch.source, batch.empty
        )
    return batch


def typed_frame(
    frame: "pd.DataFrame", dataset: Dataset, side_tables: Sequence[pa.Table]
) -> pa.Table:
    """Type the rows of a frame for scoring. Safe to call from several threads."""
    names = check_names("The frame", [str(name) for name in frame.columns])
    needed = [*dataset.features, *(side.key for side in dataset.side_tables)]
    used = {match(name, names) for name in needed + ([dataset.time.column] if dataset.time else [])}
    arrays = [
        _from_pandas(column) if name in used else pa.nulls(len(frame))
        for name, (_, column) in zip(names, frame.items(), strict=True)
    ]
    batch = Batch(pa.Table.from_arrays(arrays, list(names)), "The frame")
    return pa.table(typed(batch, dataset, side_tables)[0])


def _from_pandas(column: "pd.Series") -> pa.Array:
    """Python objects go through text, unless all are numbers: Arrow refuses a mixture of types."""
    if column.dtype == object:
        objects, missing = column.to_numpy(), column.isna().to_numpy()
        if {type(value) for value in objects[~missing]} in ({float}, {float, int}):
            return pa.array(column.where(~missing, float("nan")).to_numpy(float), from_pandas=True)
        texts = [value if isinstance(value, bytes) else str(value) for value in objects]
        return pa.array(texts, pa.string(), mask=missing)
    return pa.array(column, from_pandas=True)


def event_batches(path: Path) -> Iterator[pa.Table]:
    """The impressions or clicks in a file: in its own order.

    `request_id` is text, `time` is microseconds UTC, and every other column is as it was read.
    """
    clock = Clock(column="time", format="seconds")
    for batch in map(filled_rows, file_batches(path, Reading())):
        read = {
            "request_id": batch.read("request_id", request_ids),
            "time": batch.read("time", microseconds_utc, clock),
        }
        table = batch.table
        for name, column in read.items():
            table = table.set_column(
                batch.names.index(match(name, batch.names) or name), name, column
            )
        yield table


def request_ids(raw: pa.Array) -> pa.Array:
    ids = values.categories(raw)
    values.refuse(ids.is_null(), "is not a request id. Every row needs one")
    return ids
