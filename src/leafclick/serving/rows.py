"""Served slates and their labels as a Parquet file that mixes with the model's own log."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.joined import with_labels
from leafclick.logs.io.batch import Batch, shown
from leafclick.model.model import Model
from leafclick.schema import Array, InputError
from leafclick.serving.cells import Cells
from leafclick.serving.events import SlateEvent
from leafclick.serving.request_id import impression_id

log = logging.getLogger(__name__)

IMPRESSION, VERSION, P_CLICK = "served_impression", "served_version", "served_p_click"
MOST_EXTRAS = 200  # columns that the dataset file does not name
_BATCH = 16_384  # rows


class Columns:
    """The columns to write: those that the log needs, and the others that the requests had."""

    def __init__(self, model: Model) -> None:
        self.dataset, self._keys = model.dataset, Counter[str]()
        self._looked_up = {name for store in model.side_tables for name in store.columns}

    def add(self, slate: SlateEvent) -> None:
        self._keys.update(set(slate.context).union(*(item.cells for item in slate.items)))

    def names(self) -> list[str]:
        dataset, keys = self.dataset, self._keys
        declared = [*dataset.inputs, *dataset.segments, *dataset.row_id]
        records = {name.split(".")[0] for name in declared}
        known = [key for key in keys if key in declared or key in records or key in dataset.columns]
        absent = [
            name
            for name in declared
            if name.split(".")[0] not in keys and name not in self._looked_up
        ]
        extras = [key for key, _ in keys.most_common() if key and key not in known]
        if left_out := extras[MOST_EXTRAS:]:
            log.warning(
                "warning: left out %s rare fields of the requests, such as %s. The rows keep up to "
                "%s that the dataset file does not name.",
                *(f"{len(left_out):,}", shown(left_out[0]), MOST_EXTRAS),
            )
        own = [IMPRESSION, VERSION, P_CLICK, *filter(None, [dataset.baseline])]
        return list(dict.fromkeys([*absent, *sorted(known), *sorted(extras[:MOST_EXTRAS]), *own]))


def write_rows(path: Path, slates: Iterable[SlateEvent], labels: Array, columns: Columns) -> None:
    """`labels` has one for each item shown, or -1 to leave it out. All cells are text."""
    dataset, names = columns.dataset, columns.names()
    labelled = zip(_impressions(slates, dataset), labels.tolist(), strict=True)
    kept = ((row, label) for row, label in labelled if label >= 0)
    writer = None
    while batch := list(islice(kept, _BATCH)):
        table = _as_log(batch, names, dataset)
        writer = writer or pq.ParquetWriter(path, table.schema, compression="zstd")
        writer.write_table(table)
    assert writer
    writer.close()


def _impressions(slates: Iterable[SlateEvent], dataset: Dataset) -> Iterator[Cells]:
    own_ids = [name for name in dataset.row_id if name not in dataset.inputs]
    for slate in slates:
        for item in slate.items:
            row = slate.context | item.cells
            row[IMPRESSION] = impression_id(slate.request_id, item.candidate)
            row[VERSION] = slate.version
            row[P_CLICK] = repr(item.p_click).replace(".", dataset.read.decimal)
            if dataset.baseline:
                row[dataset.baseline] = row[P_CLICK]
            for name in own_ids:
                row[name] = row.get(name) or row[IMPRESSION]
            yield row


def _as_log(labelled: list[tuple[Cells, int]], names: list[str], dataset: Dataset) -> pa.Table:
    columns = {name: pa.array([row.get(name) for row, _ in labelled], "string") for name in names}
    labels = pa.array([label for _, label in labelled], pa.int8())
    batch = _with_fields_of_records(Batch(pa.table(columns), "The served rows"))
    batch = with_labels(batch, labels, columns[IMPRESSION], dataset)
    return _in_list_form(batch, dataset.shown, dataset.label) if dataset.shown else batch.table


def _with_fields_of_records(batch: Batch) -> Batch:
    """One request may have the key `device.os`, and another the record `device`. A column of that
    name hides the record's field from whoever reads the file, so it takes the values of both."""
    for name in [name for name in batch.names if "." in name]:
        others = Batch(batch.table.drop_columns(name), batch.source)
        with suppress(InputError):  # no request had such a record
            batch = batch.with_columns({name: pc.coalesce(batch.raw(name), others.raw(name))})
    return batch


def _in_list_form(batch: Batch, shown: str, label: str) -> pa.Table:
    """A list of one item on each row, which its slate and its position then put in its place. A row
    for each page could not hold a column of lists whose value differs from item to item."""
    items = [json.dumps([item]) for item in batch.raw(shown).to_pylist()]
    is_clicked = batch.raw(label).to_pylist()
    clicks = [item if clicked else "[]" for item, clicked in zip(items, is_clicked, strict=True)]
    lists = {shown: pa.array(items, "string"), label: pa.array(clicks, "string")}
    return batch.with_columns(lists).table
