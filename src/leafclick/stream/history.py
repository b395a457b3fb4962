"""A history that runs ahead of the guard's decisions, and can go back to them."""

import io
import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keyed import KeyedRows
from leafclick.features.persistence import history_arrays, with_arrays
from leafclick.schema import DAY, SECOND, TIME, Array
from leafclick.stream.clock import EventClock

log = logging.getLogger(__name__)

COUNTED = "@counted"  # the time as of which a row is counted, and sees the counters
_MAX_UNMERGED = 250_000  # rows


class GuardedHistory:
    """`ahead` counts rows as they arrive, so that each sees the history it would see offline.
    `trusted()` counts only those that the guard has passed, and catches up when it is called.
    """

    def __init__(self, featurizer: Featurizer) -> None:
        self.ahead = self._trusted = featurizer
        history = featurizer.history
        self._unmerged: list[pa.Table] = []
        self._untrusted = 0  # rows that only `ahead` counts
        self._clock, self._latest = EventClock(now=history.as_of), history.as_of
        self._began, self._warned = history.as_of, False

    def stamped(self, rows: pa.Table) -> pa.Table:
        """Add the column COUNTED, which never runs backwards and follows no stray time."""
        if self.ahead.schema.timezone:
            times = rows[TIME].to_numpy()
            self._warn_if_counted_already(times)
            now = self._clock.advance(times)
            is_stray = times > now + DAY
            times = np.where(is_stray, now, times)
            times = np.maximum.accumulate(np.maximum(times, self._latest))
        else:  # the model's log had no timestamps, so its windows are numbers of rows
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

    def keyed(self, rows: pa.Table) -> KeyedRows:
        """Stamped rows, at the times as of which they count."""
        return replace(self.ahead.keyed(rows), times=rows[COUNTED].to_numpy().copy())

    def count(self, rows: KeyedRows) -> None:
        """Keeps the detail that these rows' own features need."""
        self.ahead = self.ahead.including(rows, int(rows.times[0]) - self.ahead.history.lag)
        self._untrusted += len(rows)

    def trust(self, rows: pa.Table) -> None:
        self._unmerged.append(rows)
        self._untrusted -= len(rows)
        if sum(map(len, self._unmerged)) > _MAX_UNMERGED:
            self.trusted()

    def trusted(self) -> Featurizer:
        if not self._untrusted:
            self._trusted = self.ahead
        elif self._unmerged:
            self._trusted = self._trusted.including(self.keyed(pa.concat_tables(self._unmerged)))
        self._unmerged = []
        return self._trusted

    def forget_untrusted(self) -> None:
        self.ahead, self._untrusted = self.trusted(), 0

    def save(self) -> tuple[dict[str, Any], bytes]:
        """The clock's values, and the history of the trusted rows."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **history_arrays(self.trusted().history))
        return {"latest": self._latest, "clock": asdict(self._clock)}, packed.getvalue()

    def restore(self, values: dict[str, Any], history: History) -> None:
        self.ahead = self._trusted = replace(self._trusted, history=history)
        self._clock, self._latest = EventClock(**values["clock"]), values["latest"]


def unpack_history(packed: bytes, like: History) -> History:
    """The history that `GuardedHistory.save` gave, which has the settings of `like`."""
    return with_arrays(like, np.load(io.BytesIO(packed)))
