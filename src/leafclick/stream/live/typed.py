"""Joined rows, whose fields are text, as the typed rows that a model was trained on."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets import slates
from leafclick.logs.datasets.arrivals import with_column
from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.datasets.rows import typed
from leafclick.logs.datasets.sides.join import missing_keys
from leafclick.logs.datasets.sides.missing import MissingKeys
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import fold, match
from leafclick.model.model import Model
from leafclick.schema import LABEL, SLATE, InputError

log = logging.getLogger(__name__)
Refusal = tuple[str, pa.Table]  # a reason, and the rows that it applies to


class RowParser:
    """Reads fields as the model's dataset file says. A row's time is that of its message."""

    def __init__(self, model: Model) -> None:
        self._dataset, self.side_tables = model.dataset, model.side_tables
        looked_up = {name for table in model.side_tables for name in table.columns}
        needed = self._dataset.model_copy(update={"time": None}).inputs
        self._fields = [name for name in dict.fromkeys(needed) if name not in looked_up]
        records = [name.split(".")[0] for name in needed]  # `device` may hold `device.os`, as JSON
        self._needed, self._missed = set(map(fold, needed + records)), set[str]()
        self._rows, self._missing_keys = 0, MissingKeys(model.dataset)

    def needs(self, field: str) -> bool:
        return fold(field) in self._needed

    def read(self, rows: pa.Table) -> tuple[pa.Table, list[Refusal]]:
        """The rows that can be typed, and those that cannot."""
        if self.needs("request_id"):
            rows = self._with_logged_ids(rows)
        try:
            return self._typed(rows), []
        except InputError:
            rows, refusals = self._without_huge_slates(rows)
            for name in self._dataset.features:
                names = rows.column_names
                if field := match(name, names) or match(name.split(".")[0], names):
                    rows, refused = _split_off(rows, field, self._dataset.role(name))
                    refusals += refused
            return self._typed(rows), refusals

    def _with_logged_ids(self, rows: pa.Table) -> pa.Table:
        """In a stream each item needs an id of its own, so the log's `r17` comes as `r17:0`."""
        ids = pc.replace_substring_regex(rows["request_id"], r":\d+$", "")
        is_slate = fold(self._dataset.slate or "") == "request_id"
        if is_slate and "request_id" not in self._missed and ids.equals(rows["request_id"]):
            log.warning(
                "This model's slates are in the column request_id, and no id of a batch ends in a "
                "number for its item, like r17:0. So each row counts as a slate of its own."
            )
            self._missed.add("request_id")
        return with_column(rows, "request_id", ids)

    def _typed(self, rows: pa.Table) -> pa.Table:
        given = Batch(rows, "The joined rows")
        for name in self._fields:
            if not given.has(name):
                rows = rows.append_column(name, pa.nulls(len(rows), pa.string()))
                if name not in self._missed:
                    log.warning("No row of a batch has the field %r; it counts as missing.", name)
                    self._missed.add(name)
        batch = Batch(rows, "The joined rows")
        times = rows["time"].combine_chunks()
        columns, unmatched = typed(batch, self._dataset, self.side_tables, times=times)
        self._missing_keys.add(len(batch), missing_keys(unmatched))
        self._missing_keys.warn()
        table = pa.table({LABEL: rows["label"], **columns})
        if not self._dataset.slate:
            return table
        ids = slates.slate_ids(batch, self._dataset, self._rows + np.arange(len(rows)))
        self._rows += len(rows)
        return slates.in_time_order(table.append_column(SLATE, ids))

    def _without_huge_slates(self, rows: pa.Table) -> tuple[pa.Table, list[Refusal]]:
        field = self._dataset.slate and match(self._dataset.slate, rows.column_names)
        if not field:
            return rows, []
        counts = rows[field].drop_null().value_counts()
        huge = counts.field("values").filter(pc.greater(counts.field("counts"), slates.MAX_SLATE))
        if not len(huge):
            return rows, []
        bad, why = pc.is_in(rows[field], huge), f"its slate has over {slates.MAX_SLATE:,} rows"
        return rows.filter(pc.invert(bad)), [(why, rows.filter(bad))]


def _split_off(rows: pa.Table, field: str, role: ColumnRole) -> tuple[pa.Table, list[Refusal]]:
    faults = dict(_unreadable(pa.table({field: rows[field].unique()}), role))
    if not faults:
        return rows, []
    bad = pc.is_in(rows[field], pa.array(faults, pa.string()))
    refused = rows.filter(bad)
    reasons = [faults[value] for value in refused[field].to_pylist()]
    return rows.filter(pc.invert(bad)), [
        (why, refused.slice(k, 1)) for k, why in enumerate(reasons)
    ]


def _unreadable(values: pa.Table, role: ColumnRole) -> Iterator[tuple[str, str]]:
    """Each value that cannot be read, and why. They are found by bisection."""
    try:
        role.read(Batch(values, ""))
    except InputError as error:
        if len(values) == 1:
            yield values[0][0].as_py(), str(error).removeprefix(", row 1, ")
        elif len(values):
            yield from _unreadable(values.slice(0, len(values) // 2), role)
            yield from _unreadable(values.slice(len(values) // 2), role)
