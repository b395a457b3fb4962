"""History counters that run ahead of the guard's rulings, and can go back to them."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.features.history import History
from leafclick.features.ledger import Ledger
from leafclick.schema import DAY, SECOND, TIME, Array
from leafclick.stream.clock import Clock

log = logging.getLogger(__name__)

COUNTED = "@counted"  # the time as of which a row is counted, and sees the counters
_MOST_UNMERGED = 250_000  # rows


class Counters:
    """`ahead` counts rows as they arrive, so that each sees the history it would see offline.
    `trusted()` counts only those that the guard has passed.

    Adding rows to a history copies all of it, so trusted rows are added when they are asked for.
    """

    def __init__(self, history: History) -> None:
        self.ahead = self._trusted = history
        self._unmerged: list[pa.Table] = []
        self._untrusted = 0  # rows that only `ahead` counts
        self._clock, self._latest = Clock(now=history.as_of), history.as_of
        self._began, self._warned = history.as_of, False

    def stamped(self, rows: pa.Table) -> pa.Table:
        """Add the column COUNTED, which never runs backwards and follows no stray time."""
        if self.ahead.schema.timezone:
            times = rows[TIME].to_numpy()
            self._warn_if_counted_already(times)
            now = self._clock.advance(times)
            times = np.where(times > now + DAY, now, times)
            times = np.maximum.accumulate(np.maximum(times, self._latest))
        else:  # the model's log had no clock, so its windows are numbers of rows
            times = self._latest + SECOND * np.arange(1, len(rows) + 1)
        self._latest = int(times.max(initial=self._latest))
        return rows.append_column(COUNTED, pa.array(times))

    def _warn_if_counted_already(self, times: Array) -> None:
        if not self._warned and (times < self._began).any():
            self._warned = True
            log.warning(
                "Some rows are older than the model's counters. They count as if they came now, "
                "and for the second time if the model was trained on them."
            )

    def count(self, rows: pa.Table) -> None:
        self.ahead = _including(self.ahead, [rows])
        self._untrusted += len(rows)

    def trust(self, rows: pa.Table) -> None:
        self._unmerged.append(rows)
        self._untrusted -= len(rows)
        if sum(map(len, self._unmerged)) > _MOST_UNMERGED:
            self.trusted()

    def trusted(self) -> History:
        self._trusted = _including(self._trusted, self._unmerged) if self._untrusted else self.ahead
        self._unmerged = []
        return self._trusted

    def forget_untrusted(self) -> None:
        self.ahead, self._untrusted = self.trusted(), 0

    def save(self) -> tuple[dict[str, Any], list[pa.Table]]:
        history = self.trusted()
        values = {"as_of": history.as_of, "latest": self._latest, "clock": asdict(self._clock)}
        return values, [_as_table(ledger) for ledger in history.ledgers]

    def restore(self, values: dict[str, Any], tables: list[pa.Table]) -> None:
        """Continue from the trusted rows of `save`."""
        ledgers = [_as_ledger(table) for table in tables]
        self.ahead = self._trusted = replace(self._trusted, ledgers=ledgers, as_of=values["as_of"])
        self._clock, self._latest = Clock(**values["clock"]), values["latest"]


def click_rate(history: History) -> float:
    """Of all the rows that were ever counted."""
    impressions, clicks = history.ledgers[-1].totals[-1]
    return float((clicks + 0.5) / (impressions + 1))


def _including(history: History, tables: list[pa.Table]) -> History:
    if not any(map(len, tables)):
        return history
    rows = pa.concat_tables(tables)
    return history.including(rows.drop_columns(TIME).rename_columns({COUNTED: TIME}))


def _as_table(ledger: Ledger) -> pa.Table:
    """Each entry's own counts, which compress far better than running totals."""
    impressions, clicks = (np.diff(totals) for totals in ledger.totals.T)
    columns = {"key": ledger.keys, "time": ledger.times}
    return pa.table(columns | {"impressions": impressions, "clicks": clicks})


def _as_ledger(table: pa.Table) -> Ledger:
    keys, times, *counts = (column.to_numpy().copy() for column in table.columns)
    totals = np.zeros((len(keys) + 1, 2), np.int64)
    np.cumsum(np.column_stack(counts), axis=0, out=totals[1:])
    return Ledger(keys, times, totals)
