"""The rows that updates have sent to side tables, kept so that another model can take them too.

They are kept as they were read, as labelled rows are, but never expire: an item is needed for as
long as it is shown. Instead, old updates are merged, so that a row's last version alone stays.
"""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.deployment import journal
from leafclick.deployment.record import KEPT_FOR, SideEntry, VersionRecord
from leafclick.deployment.versions import Transaction, side_folder
from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.sides.reading import fitting_tables, identities, key_column
from leafclick.logs.datasets.sides.store import KEY, VALID_FROM
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch
from leafclick.model.model import Model
from leafclick.model.saved import LATEST
from leafclick.model.updates.timeline import FOREVER
from leafclick.schema import Array, InputError
from leafclick.storage import read_json, write_json

log = logging.getLogger(__name__)
MOST_OLD = 24  # entries that are older than the journal. One more, and they are merged.
ROW = "@row"  # a row's key and time, as one text
TABLES = "tables.json"


class Sent(NamedTuple):
    """The rows of one file, with KEY and ROW, and the table that they were sent to."""

    table: SideTable
    rows: Batch

    @classmethod
    def of(cls, rows: Batch, side: SideTable, dataset: Dataset) -> "Sent":
        """The key gets the log's name too, since another model's table may have another own_key."""
        ids = identities(rows, side, dataset)
        added = {KEY: ids[KEY], side.key: rows.raw(key_column(rows, side))}
        added[ROW] = pc.binary_join_element_wise(ids[KEY], ids[VALID_FROM].cast(pa.string()), " ")
        return cls(side, replace(rows.with_columns(added), kept=None))


def keep(
    files: Sequence[Sent], change: Transaction, record: VersionRecord, latest: int
) -> VersionRecord:
    """Add an entry for the update that `change` makes."""
    entry = SideEntry(number=change.number, latest=latest)
    _write(files, change.draft(side_folder(change.folder, entry)))
    return record.changed(side_rows=(*record.side_rows, entry))


def _write(files: Sequence[Sent], folder: Path) -> None:
    write_json(folder / TABLES, [sent.table.model_dump() for sent in files])
    for number, sent in enumerate(files):
        journal.write_batch(sent.rows, folder / f"{number:06d}.arrow")


def _read(folder: Path) -> Iterator[Sent]:
    for number, table in enumerate(read_json(folder / TABLES)):
        yield Sent(SideTable(**table), journal.read_batch(folder / f"{number:06d}.arrow"))


def taken(
    model: Model, deployment: Path, entries: Iterable[SideEntry], until: int = FOREVER
) -> Model:
    """The model after these entries. It passes over the rows of a table that it does not have.

    Entries from the time `until` on may hold later values, so they only add keys.
    """
    for entry in entries if model.side_tables else ():
        for table, rows in _read(side_folder(deployment, entry)):
            sides = model.dataset.side_tables
            fitting = fitting_tables(rows, model.dataset, model.side_tables)
            fitting = [k for k in fitting if sides[k].key == table.key]
            for number in [k for k in fitting if sides[k].name == table.name] or fitting:
                model = _taken(model, rows, number, only_new=entry.latest >= until)
    return model


def _taken(model: Model, rows: Batch, table: int, only_new: bool) -> Model:
    try:
        with warnings.catch_warnings(action="ignore"):  # those were given at the time
            return model.with_side_rows(rows, only_new, table)[0]
    except InputError as error:
        log.warning(
            "warning: this model cannot read some side rows that the deployment has kept, and goes "
            "without them. Send those that it lacks with `update --side`. %s",
            error,
        )
        return model


class SideFollower:
    """A model that takes a deployment's side rows as they come, and as they are taken back."""

    def __init__(self, model: Model, deployment: Path) -> None:
        self.model = self._original = model
        self._deployment, self._entries = deployment, tuple[SideEntry, ...]()
        self._version: Path | None = None

    def follow(self) -> Model:
        """This costs one look at the link `latest`, unless that has moved."""
        version = (self._deployment / LATEST).resolve()
        if version != self._version and (record := VersionRecord.read(version)):
            known = len(self._entries)
            if record.side_rows[:known] != self._entries:
                self.model, known = self._original, 0
            self.model = taken(self.model, self._deployment, record.side_rows[known:])
            self._version, self._entries = version, record.side_rows
        return self.model


def with_old_ones_merged(record: VersionRecord, change: Transaction) -> VersionRecord:
    old = [entry for entry in record.side_rows if entry.latest < record.latest - KEPT_FOR]
    if len(old) <= MOST_OLD:
        return record
    old, rest = list(record.side_rows[: len(old)]), record.side_rows[len(old) :]
    entry = SideEntry(number=old[-1].number, latest=old[-1].latest, is_merged=True)
    files: list[Sent] = []
    for one in old:
        for sent in _read(side_folder(change.folder, one)):
            files = _including(files, sent)
    _write(files, change.draft(side_folder(change.folder, entry)))
    return record.changed(side_rows=(entry, *rest))


def _including(files: Sequence[Sent], new: Sent) -> list[Sent]:
    """Files that do to a table what these and then `new` would, with as few rows as may be."""
    files = [file for old in files if len((file := _without_replaced(old, new)).rows)]
    for at, old in reversed(list(enumerate(files))):
        if old.table != new.table:
            continue
        if _layout(old.rows) == _layout(new.rows):
            table = pa.concat_tables([old.rows.table, new.rows.table])
            files[at] = Sent(old.table, replace(old.rows, table=table))
            return files
        if _is_in(old, new, KEY).any():  # so `new` must stay after this one
            break
    return [*files, new]


def _without_replaced(old: Sent, new: Sent) -> Sent:
    if old.table != new.table or not set(old.rows.names) <= set(new.rows.names):
        return old
    table = old.rows.table.filter(~_is_in(old, new, ROW))
    return Sent(old.table, replace(old.rows, table=table))


def _is_in(old: Sent, new: Sent, column: str) -> Array:
    return pc.is_in(old.rows.table[column], values.plain(new.rows.table[column])).to_numpy()


def _layout(rows: Batch) -> tuple[object, ...]:
    return rows.table.schema, rows.is_json, rows.is_csv
