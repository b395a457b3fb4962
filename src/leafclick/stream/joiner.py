"""The online joiner (He et al., section 4): impressions and clicks in, labelled rows out.

Events are Arrow tables with `request_id` (text) and `time` (int64 microseconds), neither null.
The rows and the final counts depend on each stream's own order only: not on the size of the
batches, nor on which stream is read first.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Self

import pyarrow as pa
from pydantic import PositiveInt

from leafclick.schema import Duration, Frozen, InputError, microseconds
from leafclick.stream import requests
from leafclick.stream.buffer import EventBuffer
from leafclick.stream.clock import FOREVER, NEVER
from leafclick.stream.packing import pack_state, unpack_state

VERSION = 1


class JoinerConfig(Frozen, frozen=True):
    window: Duration
    disorder: Duration = "1m"  # how far events may be out of order, and clocks out of step
    capacity: PositiveInt | None = None  # the most impressions held at once


@dataclass(frozen=True)
class Counts:
    """What became of every event. The manual's page on the online loop defines each count."""

    impressions: int = 0
    rows: int = 0
    repeated_impressions: int = 0
    overdue_impressions: int = 0
    clicks: int = 0
    joined_clicks: int = 0
    repeated_clicks: int = 0
    late_clicks: int = 0
    orphan_clicks: int = 0
    early_clicks: int = 0  # among the joined
    overdue_clicks: int = 0  # among all clicks
    stray_times: int = 0

    @property
    def coverage(self) -> float | None:
        """The share of distinct clicks that were joined; None until a click's fate is known.

        The rows' click rate divided by it estimates the rate with an endless window.
        """
        distinct = self.joined_clicks + self.late_clicks + self.orphan_clicks
        return self.joined_clicks / distinct if distinct else None

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


class Joiner:
    """Holds each impression until the click stream has passed the end of its window.

    >>> shown = pa.table({"request_id": ["a", "b"], "time": [0, 5_000_000]})
    >>> clicked = pa.table({"request_id": ["b", "a"], "time": [9_000_000, 60_000_000]})
    >>> joiner = Joiner(JoinerConfig(window="30s"))
    >>> pa.concat_tables(joiner.join([shown], [clicked]))["label"].to_pylist()
    [0, 1]
    >>> joiner.counts.late_clicks, joiner.counts.coverage
    (1, 0.5)
    """

    def __init__(self, settings: JoinerConfig) -> None:
        self.settings = settings
        self.window, disorder = microseconds(settings.window), microseconds(settings.disorder)
        self.impressions, self.clicks = EventBuffer(disorder), EventBuffer(disorder)
        self._requests = requests.RequestTable(self.window, skew=disorder)
        self._seen = dict.fromkeys(
            ["impressions", "rows", "overdue_impressions", "clicks", "overdue_clicks"], 0
        )

    @property
    def held(self) -> int:
        return len(self.impressions.due)

    @property
    def room(self) -> int:
        """How many more impressions may be added now."""
        return (self.settings.capacity or sys.maxsize) - self.held

    @property
    def needs_clicks(self) -> bool:
        """Whether it is the click stream that has to be read for more rows to leave."""
        behind = self.clicks.watermark < self.impressions.watermark + self.window
        return behind and not self.clicks.ended

    @property
    def finished(self) -> bool:
        return self.impressions.ended and self.clicks.ended

    @property
    def overdue(self) -> int:
        """Events of either kind that arrived further out of order than `disorder` allows."""
        return self._seen["overdue_impressions"] + self._seen["overdue_clicks"]

    @property
    def counts(self) -> Counts:
        found = self._requests.counts.tolist()
        return Counts(
            **self._seen,
            repeated_impressions=found[requests.REPEATED_IMPRESSION],
            joined_clicks=found[requests.JOINED],
            repeated_clicks=found[requests.REPEATED],
            late_clicks=found[requests.LATE],
            orphan_clicks=found[requests.ORPHAN] - self._requests.waiting_clicks(),
            early_clicks=found[requests.EARLY],
            stray_times=self.impressions.clock.strays + self.clicks.clock.strays,
        )

    def add_impressions(self, rows: pa.Table) -> pa.Table:
        """Take at most `room` impressions. The overdue ones are handed back: their clicks may be
        forgotten already, so no label would be safe."""
        if len(rows) > self.room:
            raise ValueError(f"{len(rows)} impressions were offered, with room for {self.room}.")
        times = rows["time"].to_numpy()
        due = self.impressions.stamp(times)
        overdue = due > times
        refused = rows.filter(overdue)
        self.impressions.enqueue(rows.filter(~overdue) if len(refused) else rows, due[~overdue])
        self._seen["impressions"] += len(rows)
        self._seen["overdue_impressions"] += len(refused)
        return refused

    def add_clicks(self, rows: pa.Table) -> None:
        """Take clicks. An overdue one still joins if its impression has not left."""
        times = rows["time"].to_numpy()
        due = self.clicks.stamp(times)
        self.clicks.enqueue(rows.select(["request_id", "time"]), due)
        self._seen["clicks"] += len(rows)
        self._seen["overdue_clicks"] += int((due > times).sum())

    def end_impressions(self) -> None:
        self.impressions.floor = FOREVER

    def end_clicks(self) -> None:
        self.clicks.floor = FOREVER

    def presume_no_clicks(self, whole_window: bool = False) -> None:
        """Let the impressions tell the time, because the click stream has gone silent.

        With `whole_window`, windows that the impressions have not yet outlived close as well.
        """
        if not self.impressions.ended:
            until = self.impressions.watermark + (self.window if whole_window else 0)
        else:
            until = int(self.impressions.due.max(initial=NEVER)) + self.window + 1
        self.clicks.floor = max(self.clicks.floor, until)

    def release(self) -> pa.Table:
        """The impressions whose windows have closed, in time order, with a `label` column."""
        until = min(self.clicks.watermark, self.impressions.watermark + self.window)
        rows, _ = self.impressions.dequeue(before=until - self.window)
        labels = self._requests.sweep(rows, *self.clicks.dequeue(before=until), until)
        rows = rows.append_column("label", pa.array(labels))
        if (labels == requests.SEEN_BEFORE).any():
            rows = rows.filter(labels != requests.SEEN_BEFORE)
        self._seen["rows"] += len(rows)
        if self.room == 0 and not (self.needs_clicks or self.impressions.ended or len(labels)):
            raise InputError(
                f"All {self.held:,} impressions held fall within the allowed disorder of "
                f"{self.settings.disorder}, so none can leave. Raise the capacity."
            )
        return rows

    def join(
        self, impressions: Iterable[pa.Table], clicks: Iterable[pa.Table]
    ) -> Iterator[pa.Table]:
        """Run two finite streams to their ends, always reading the one that is behind."""
        shown, clicked = self._within_capacity(impressions), iter(clicks)
        while not self.finished:
            if self.needs_clicks or self.impressions.ended:
                batch = next(clicked, None)
                self.end_clicks() if batch is None else self.add_clicks(batch)
            else:
                batch = next(shown, None)
                self.end_impressions() if batch is None else self.add_impressions(batch)
            if len(rows := self.release()):
                yield rows

    def _within_capacity(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for batch in batches:
            while len(batch) > (room := self.room):
                yield batch.slice(0, room)
                batch = batch.slice(room)
            yield batch

    def save(self) -> bytes:
        values = {"settings": self.settings.model_dump(), "seen": self._seen}
        tables = {}
        values["impressions"], tables["impressions.arrow"] = self.impressions.save()
        values["clicks"], tables["clicks.arrow"] = self.clicks.save()
        values["requests"], tables["requests.arrow"] = self._requests.save()
        return pack_state(VERSION, values, **tables)

    @classmethod
    def restore(cls, saved: bytes) -> Self:
        state = unpack_state(saved, VERSION, "The joiner's saved state")
        joiner = cls(JoinerConfig(**state["settings"]))
        joiner._seen = state["seen"]
        joiner.impressions = EventBuffer.restore(state["impressions"], state["impressions.arrow"])
        joiner.clicks = EventBuffer.restore(state["clicks"], state["clicks.arrow"])
        joiner._requests.restore(state["requests"], state["requests.arrow"])
        return joiner
