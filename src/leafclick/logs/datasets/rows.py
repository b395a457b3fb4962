"""A user's rows, typed for a saved model: to be scored, or with their labels."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets import slates
from leafclick.logs.datasets.checks import LaterChecks, rounded_ids, unread_titles
from leafclick.logs.datasets.columns import absent_columns, typed
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import UnitCheck
from leafclick.logs.datasets.labels import LabelledReader
from leafclick.logs.datasets.shown import is_listed, one_row_per_item
from leafclick.logs.datasets.sides.join import missing_keys
from leafclick.logs.datasets.sides.missing import MissingKeys
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io.batch import Batch, file_batches, filled_rows
from leafclick.logs.io.delta import refuse_unordered
from leafclick.logs.io.folders import find_files
from leafclick.logs.io.frames import Frame, frame_batch
from leafclick.logs.io.sort import external_sort
from leafclick.logs.io.values import text
from leafclick.schema import SLATE, TIME

__all__ = [
    "labelled_batches",
    "labelled_file",
    "labelled_frame",
    "load_side_tables",
    "typed",
    "typed_batches",
    "typed_frame",
]

log = logging.getLogger(__name__)
KEPT = "@kept:"  # the prefix of a raw column that `typed_batches` was asked to keep


def typed_frame(
    rows: Frame,
    dataset: Dataset,
    side_tables: Sequence[SideStore],
    missing: MissingKeys | None = None,
) -> pa.Table:
    """Type rows for scoring, in their own order. Safe to call from several threads."""
    [(_, table)] = _unlabelled([_as_batch(rows, dataset)], dataset, side_tables, missing=missing)
    _warn(rounded_ids(table, dataset).values())
    # A request may well hold nothing but rows that are shown alone.
    [table] = slates.with_checked_times([table], dataset, fewest=np.inf)
    return table


def typed_batches(
    path: Path, dataset: Dataset, side_tables: Sequence[SideStore], keep: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """Type a file for scoring, in its own order. No slate is cut between two tables.

    A row of empty cells is an impression with nothing known, unless it would need a time.
    """
    batches: Iterator[Batch] = file_batches(path, dataset.read, optional=dataset.label)
    if dataset.time and not dataset.time.from_path:
        batches = map(filled_rows, batches)
    tables = _checked(_unlabelled(batches, dataset, side_tables, keep), dataset, [path])
    if dataset.slate:
        tables = slates.whole_slates(tables, dataset)
        tables = slates.refuse_scattered(tables, str(path), dataset.slate)
    return slates.with_checked_times(tables, dataset)


def _unlabelled(
    batches: Iterable[Batch],
    dataset: Dataset,
    side_tables: Sequence[SideStore],
    keep: Sequence[str] = (),
    missing: MissingKeys | None = None,
) -> Iterator[tuple[Batch, pa.Table]]:
    missing = missing or MissingKeys(dataset)
    before, listed, units = 0, False, UnitCheck(dataset.time)
    for batch in _warn_of_absent_columns(batches, dataset, side_tables):
        if listed := listed or is_listed(batch, dataset):
            batch = one_row_per_item(batch, dataset, before, labelled=False)
        columns, unmatched = typed(batch, dataset, side_tables)
        missing.add(len(batch), missing_keys(unmatched))
        units.add(batch, columns.get(TIME))
        if dataset.slate:
            columns[SLATE] = slates.slate_ids(batch, dataset, before + np.arange(len(batch)))
        before += len(batch)
        yield batch, pa.table(columns | {KEPT + name: _as_written(batch, name) for name in keep})
    missing.warn()


def _as_written(batch: Batch, name: str) -> pa.Array:
    column = batch.as_written(name)
    if column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.string())
    return batch.read(name, text)


def labelled_frame(rows: Frame, dataset: Dataset, side_tables: Sequence[SideStore]) -> pa.Table:
    """Typed rows with their labels, in time order, and with each slate's rows adjacent."""
    outcome = dataset.label, dataset.weight, dataset.impressions
    batch = _as_batch(rows, dataset, *outcome, *dataset.row_id)
    tables = _checked(_labelled([batch], dataset, side_tables), dataset, [])
    [table] = slates.with_checked_times(tables, dataset)
    return slates.in_time_order(table)


def labelled_file(
    path: Path, dataset: Dataset, side_tables: Sequence[SideStore]
) -> Iterator[pa.Table]:
    """The same for a file, a folder or a glob, in tables that are not empty and cut no slate.

    Every row is read and checked before the first table is given.
    """
    files = find_files(path)
    if dataset.time is None:
        refuse_unordered(files)
    batches = (batch for file in files for batch in file_batches(file, dataset.read))
    tables = _checked(_labelled(map(filled_rows, batches), dataset, side_tables), dataset, files)
    tables = external_sort(tables, TIME, SLATE if dataset.slate else None)
    if dataset.slate:
        tables = slates.with_checked_times(slates.whole_slates(tables, dataset), dataset)
    return filter(len, tables)


def labelled_batches(
    batches: Iterable[Batch],
    dataset: Dataset,
    side_tables: Sequence[SideStore],
    files: Sequence[Path] = (),
) -> Iterator[pa.Table]:
    """The same for the batches of these files, in their own order."""
    tables = _checked(_labelled(batches, dataset, side_tables), dataset, files)
    return slates.with_checked_times(tables, dataset)


def _labelled(
    batches: Iterable[Batch], dataset: Dataset, side_tables: Sequence[SideStore]
) -> Iterator[tuple[Batch, pa.Table]]:
    reader, missing = LabelledReader(dataset, training=False), MissingKeys(dataset)
    for batch in _warn_of_absent_columns(batches, dataset, side_tables):
        kept, table, unmatched = reader.read(batch, side_tables)
        missing.add(len(table), missing_keys(unmatched))
        yield kept, table
    reader.check()
    missing.warn()
    for warning in reader.warnings():
        log.warning("warning: %s", warning)


def _checked(
    read: Iterable[tuple[Batch, pa.Table]], dataset: Dataset, files: Sequence[Path]
) -> Iterator[pa.Table]:
    """Pass the typed rows on, and then warn of what `inspect` would."""
    checks = LaterChecks(dataset)
    for batch, table in read:
        checks.add(batch, table)
        yield table
    _warn([*unread_titles(files, dataset), *checks.warnings()])


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=2)


def _warn_of_absent_columns(
    batches: Iterable[Batch], dataset: Dataset, side_tables: Sequence[SideStore]
) -> Iterator[Batch]:
    for batch in batches:
        if batch.start == 0 and (absent := absent_columns(batch, dataset, side_tables)):
            if not any(map(batch.has, dataset.inputs)):
                batch.raw(absent[0])  # so this is some other file
            names = ", ".join(map(repr, absent))
            log.warning("warning: %s has no value for %s, taken as missing.", batch.source, names)
        yield batch


def _as_batch(rows: Frame, dataset: Dataset, *more: str | None) -> Batch:
    wanted = [*dataset.inputs, *filter(None, more)]
    may_list = [role.name for role in dataset.roles if role.holds_lists]
    if dataset.shown:
        may_list += [dataset.shown, dataset.label, *dataset.item_columns]
    return frame_batch(rows, wanted, may_list, vectors=dataset.dimensions)
