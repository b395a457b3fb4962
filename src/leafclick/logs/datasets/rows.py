"""A user's rows, typed for a saved model: to be scored, or with their labels."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets import slates
from leafclick.logs.datasets.columns import absent_columns, load_side_tables, typed
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import UnitCheck
from leafclick.logs.datasets.labels import LabelledReader
from leafclick.logs.datasets.shown import is_listed, one_row_per_item
from leafclick.logs.io.batch import Batch, file_batches, filled_rows
from leafclick.logs.io.folders import find_files
from leafclick.logs.io.frames import Frame, frame_batch
from leafclick.logs.io.sort import external_sort
from leafclick.logs.io.values import text
from leafclick.schema import SLATE, TIME

__all__ = [
    "labelled_file",
    "labelled_frame",
    "load_side_tables",
    "typed",
    "typed_batches",
    "typed_frame",
]

log = logging.getLogger(__name__)
KEPT = "@kept:"  # the prefix of a raw column that `typed_batches` was asked to keep


def typed_frame(rows: Frame, dataset: Dataset, side_tables: Sequence[pa.Table]) -> pa.Table:
    """Type rows for scoring, in their own order. Safe to call from several threads."""
    [table] = _unlabelled([_as_batch(rows, dataset)], dataset, side_tables)
    return slates.with_slate_times(table)


def typed_batches(
    path: Path, dataset: Dataset, side_tables: Sequence[pa.Table], keep: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """Type a file for scoring, in its own order. No slate is cut between two tables.

    A row of empty cells is an impression with nothing known, unless it would need a time.
    """
    batches: Iterator[Batch] = file_batches(path, dataset.read, optional=dataset.label)
    if dataset.time and not dataset.time.from_path:
        batches = map(filled_rows, batches)
    tables = _unlabelled(batches, dataset, side_tables, keep)
    if dataset.slate:
        tables = slates.refuse_scattered(
            slates.whole_slates(tables, dataset), str(path), dataset.slate
        )
    return map(slates.with_slate_times, tables)


def _unlabelled(
    batches: Iterable[Batch],
    dataset: Dataset,
    side_tables: Sequence[pa.Table],
    keep: Sequence[str] = (),
) -> Iterator[pa.Table]:
    before, listed, units = 0, False, UnitCheck(dataset.time)
    for batch in _warn_of_absent_columns(batches, dataset, side_tables):
        if listed := listed or is_listed(batch, dataset):
            batch = one_row_per_item(batch, dataset, before, labelled=False)
        columns, _ = typed(batch, dataset, side_tables)
        units.add(batch, columns.get(TIME))
        if dataset.slate:
            columns[SLATE] = slates.slate_ids(batch, dataset, before + np.arange(len(batch)))
        before += len(batch)
        yield pa.table(columns | {KEPT + name: batch.read(name, _as_written) for name in keep})


def _as_written(raw: pa.Array) -> pa.Array:
    return raw if pa.types.is_string(raw.type) else text(raw)


def labelled_frame(rows: Frame, dataset: Dataset, side_tables: Sequence[pa.Table]) -> pa.Table:
    """Typed rows with their labels, in time order, and with each slate's rows adjacent."""
    batch = _as_batch(rows, dataset, dataset.label, dataset.weight, dataset.impressions)
    [table] = _labelled([batch], dataset, side_tables)
    return slates.in_time_order(table)


def labelled_file(
    path: Path, dataset: Dataset, side_tables: Sequence[pa.Table]
) -> Iterator[pa.Table]:
    """The same for a file, a folder or a glob, in tables that are not empty and cut no slate.

    Every row is read and checked before the first table is given.
    """
    batches = (batch for file in find_files(path) for batch in file_batches(file, dataset.read))
    tables = _labelled(map(filled_rows, batches), dataset, side_tables)
    tables = external_sort(tables, TIME, SLATE if dataset.slate else None)
    if dataset.slate:
        tables = map(slates.with_slate_times, slates.whole_slates(tables, dataset))
    return filter(len, tables)


def _labelled(
    batches: Iterable[Batch], dataset: Dataset, side_tables: Sequence[pa.Table]
) -> Iterator[pa.Table]:
    reader = LabelledReader(dataset, training=False)
    for batch in _warn_of_absent_columns(batches, dataset, side_tables):
        yield reader.read(batch, side_tables)[1]
    reader.check()
    for warning in reader.warnings():
        log.warning("warning: %s", warning)


def _warn_of_absent_columns(
    batches: Iterable[Batch], dataset: Dataset, side_tables: Sequence[pa.Table]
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
    return frame_batch(rows, wanted, may_list)
