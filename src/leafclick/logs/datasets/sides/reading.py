"""A side file's rows, typed: those that a dataset starts with, and those that an update brings."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.files import files_of
from leafclick.logs.datasets.roles.timestamp import Timestamp
from leafclick.logs.datasets.sides.changes import find_changes, same_rows
from leafclick.logs.datasets.sides.store import ALWAYS, KEY, VALID_FROM, SideStore, in_order
from leafclick.logs.io.batch import Batch, file_batches, shown
from leafclick.schema import InputError


def load_side_tables(dataset: Dataset) -> list[SideStore]:
    """Each side table, with those of the dataset's columns that its files have."""
    return [_load(side, dataset) for side in dataset.side_tables]


def _load(side: SideTable, dataset: Dataset) -> SideStore:
    """Each file changes the table as an update would."""
    keys = {side.own_key, *(other.key for other in dataset.side_tables)}
    names = [name for name in (*dataset.features, *dataset.segments) if name not in keys]
    files = files_of(side, dataset)
    tables = [typed_rows(side_batches(file, dataset), side, dataset, names) for file in files]
    first = pa.concat_tables([tables[0], *(t[:0] for t in tables[1:])], promote_options="default")
    store = SideStore.of(first)
    for table in tables[1:]:
        store = store.including(find_changes(store, table).rows)
    return store


def side_batches(file: Path, dataset: Dataset) -> Iterator[Batch]:
    """A side file is written as the log is, but always has a header."""
    for batch in file_batches(file, dataset.read.model_copy(update={"names": ()})):
        yield batch.without_empty_rows()


def typed_rows(
    batches: Iterable[Batch], side: SideTable, dataset: Dataset, names: Sequence[str]
) -> pa.Table:
    """One file's rows in the order of a tier, with those of the named columns that it has."""
    parts = []
    for batch in batches:
        columns = identities(batch, side, dataset)
        columns |= {name: dataset.role(name).read(batch) for name in names if batch.has(name)}
        parts.append(pa.table(columns))
    rows, is_repeated = in_order(pa.concat_tables(parts, promote_options="default"))
    repeated = np.flatnonzero(is_repeated)
    conflicts = repeated[~same_rows(rows.take(repeated), rows.take(repeated + 1))]
    if len(conflicts):
        raise InputError(_conflict(batch, side, rows[KEY][conflicts[0]].as_py()))
    return rows.filter(~is_repeated) if len(repeated) else rows


def _conflict(batch: Batch, side: SideTable, key: str) -> str:
    where = f"{batch.source}, column {key_column(batch, side)!r}: the key {shown(key)}"
    if side.valid_from:
        return (
            f"{where} is on more than one row with the same {side.valid_from!r}, and their values "
            "differ. Keep one row for each key and time."
        )
    return (
        f"{where} is on more than one row, and their values differ. Keep one row for each key or, "
        "if a column says when each row took effect, name it as valid_from in the dataset file."
    )


def key_column(batch: Batch, side: SideTable) -> str:
    """A file may call the key as the side table does, or as the log does."""
    if side.own_key and (batch.has(side.own_key) or not batch.has(side.key)):
        return side.own_key
    return side.key


def identities(batch: Batch, side: SideTable, dataset: Dataset) -> dict[str, pa.Array]:
    """Each row's KEY and VALID_FROM."""
    name = key_column(batch, side)
    keys = batch.categories(name, dataset.read)
    batch.refuse(name, keys.is_null(), "is not a key. Give the row one, or remove it")
    if not side.valid_from:
        return {KEY: keys, VALID_FROM: pa.repeat(ALWAYS, len(batch))}
    times = Timestamp(side.valid_from, dataset).read(batch)
    fault = "is not a time. Give every row one; for a first version, any early date will do"
    batch.refuse(side.valid_from, times.is_null(), fault)
    return {KEY: keys, VALID_FROM: times}


def supplied_columns(stores: Sequence[SideStore]) -> list[list[str]]:
    """The columns that each table supplies. Of two tables that have one, the first does."""
    supplied, taken = [], set[str]()
    for store in stores:
        supplied.append([name for name in store.columns if name not in taken])
        taken.update(store.columns)
    return supplied


def fitting_tables(batch: Batch, dataset: Dataset, stores: Sequence[SideStore]) -> list[int]:
    """The side tables whose key these rows have, and at least one of whose columns."""
    fitting = []
    for number, columns in enumerate(supplied_columns(stores)):
        has_key = batch.has(key_column(batch, dataset.side_tables[number]))
        if has_key and any(map(batch.has, columns)):
            fitting.append(number)
    return fitting


def table_for(batch: Batch, dataset: Dataset, stores: Sequence[SideStore]) -> int:
    """The one side table that these rows belong to. Where several fit, a file's name may decide."""
    if not stores:
        raise InputError(
            f"{batch.source} cannot be added, since the model has no side table. List one under "
            "side_tables in the dataset file, and train again."
        )
    sides, fitting = dataset.side_tables, fitting_tables(batch, dataset, stores)
    named = [k for k in fitting if sides[k].name == Path(batch.source).name]
    if len(chosen := named or fitting) == 1:
        return chosen[0]
    tables = "; ".join(
        f"{sides[k].name} has the key {sides[k].own_key or sides[k].key!r} and the columns "
        f"{', '.join(map(repr, stores[k].columns[:5]))}"
        + (" and more" if len(stores[k].columns) > 5 else "")
        for k in fitting or range(len(sides))
    )
    if fitting:
        raise InputError(
            f"{batch.source} fits several side tables: {tables}. Pass each table's columns apart."
        )
    raise InputError(
        f"{batch.source} fits no side table. It needs a table's key, and one or more of its "
        f"columns: {tables}."
    )
