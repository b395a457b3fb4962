"""The server's logged events, joined into labelled rows that are still to be learnt.

The folder `joining` holds files of events and at most one of rows. A join replaces it in one step,
so after a kill each event is either still there or in the rows, and never both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from time import time_ns
from typing import BinaryIO, TypeGuard

import numpy as np
import pyarrow as pa

from leafclick.compute import Progress
from leafclick.model.model import Model
from leafclick.schema import SECOND, Array, microseconds
from leafclick.serving.events import ClickEvent, Event, SlateEvent, decode
from leafclick.serving.file_sink import ServedFolder
from leafclick.serving.request_id import RequestId, impression_id
from leafclick.serving.rows import Columns, write_rows
from leafclick.storage import atomic, sync
from leafclick.stream.buffer import NO_EVENTS
from leafclick.stream.clock import FOREVER
from leafclick.stream.joiner import Counts, Joiner, JoinerConfig

SHORTEST_WINDOW = "10m"  # how late a click may be, if the wait is shorter
IN_FLIGHT = 10 * SECOND  # how far an impression may be behind its click, from another worker
_BATCH = 50_000  # events


@dataclass
class JoinReport:
    window: str
    counts: Counts
    waiting: int = 0  # impressions
    damaged: int = 0  # lines


def join_served(folder: ServedFolder, model: Model, wait: str) -> JoinReport:
    """Label the impressions that are older than `wait`, and keep the others for the next join.

    Age goes by the clock, which runs on when traffic stops. Once no server is logging, no click can
    come, so nothing waits.
    """
    now, has_a_server = time_ns() // 1000, folder.has_a_server()
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}"
    folder.joining.mkdir(exist_ok=True)
    with folder.locked("events"):
        if folder.events.exists():
            folder.events.rename(folder.joining / f"{stamp}.jsonl")
    files = sorted(folder.joining.glob("*.jsonl"))
    closed_until = now - microseconds(wait) if has_a_server else FOREVER
    window = max(wait, SHORTEST_WINDOW, key=microseconds)

    with atomic(folder.joining) as draft:
        draft.mkdir()
        with (draft / "0-waiting.jsonl").open("wb") as waiting:
            triage = _Triage(closed_until, waiting, Columns(model))
            triage.read(files, recent=now - IN_FLIGHT if has_a_server else FOREVER)
        labels, counts = _labels(triage.shown.table(), triage.clicked.table(), window)
        if counts.rows:
            due = (event for _, event in _events(files) if triage.is_due(event))
            write_rows(draft / f"{stamp}.parquet", due, labels, triage.columns)
        for path in (*draft.iterdir(), draft):
            sync(path)
    sync(folder.path)
    return JoinReport(window, counts, triage.waiting_impressions, triage.damaged)


class _Stream:
    """Ids and times as the joiner takes them, gathered in Arrow's compact form."""

    def __init__(self) -> None:
        self._tables, self._ids, self._times = [NO_EVENTS], list[str](), list[int]()

    def add(self, request_id: str, candidate: int, time: int) -> None:
        self._ids.append(impression_id(request_id, candidate))
        self._times.append(time)
        if len(self._ids) == _BATCH:
            self.table()

    def table(self) -> pa.Table:
        self._tables.append(pa.table([self._ids, self._times], schema=NO_EVENTS.schema))
        self._ids, self._times = [], []
        return pa.concat_tables(self._tables)


class _Triage:
    """Parts the events into those to join now and those that wait. It holds none of their cells."""

    def __init__(self, closed_until: int, waiting: BinaryIO, columns: Columns) -> None:
        self._closed_until, self._waiting, self.columns = closed_until, waiting, columns
        self.shown, self.clicked = _Stream(), _Stream()
        self.waiting_impressions = self.damaged = 0

    def is_due(self, event: Event | None) -> TypeGuard[SlateEvent]:
        return isinstance(event, SlateEvent) and self._is_closed(event)

    def _is_closed(self, request: SlateEvent | RequestId) -> bool:
        """A request that states an earlier time has waited since then already."""
        return min(request.time, request.received) <= self._closed_until

    def read(self, files: Sequence[Path], recent: int) -> None:
        """A click on a request from the time `recent` on may be ahead of its impression."""
        recent_requests, recent_clicks = set[str](), list[tuple[bytes, ClickEvent]]()
        for line, event in _events(files):
            request = event and RequestId.parse(event.request_id)
            if event is None or request is None:
                self.damaged += 1
            elif not self._is_closed(request):
                self._waiting.write(line)
                self.waiting_impressions += len(event.items) if isinstance(event, SlateEvent) else 0
            elif isinstance(event, SlateEvent):
                self.columns.add(event)
                for item in event.items:
                    self.shown.add(event.request_id, item.candidate, event.time)
                if request.received >= recent:
                    recent_requests.add(event.request_id)
            elif request.received >= recent:
                recent_clicks.append((line, event))
            else:
                self.clicked.add(event.request_id, event.candidate, event.time)
        for line, click in recent_clicks:
            if click.request_id in recent_requests:
                self.clicked.add(click.request_id, click.candidate, click.time)
            else:
                self._waiting.write(line)


def _events(files: Sequence[Path]) -> Iterator[tuple[bytes, Event | None]]:
    progress = Progress("batches of events read", "so far")
    for path in files:
        with path.open("rb") as file:
            while lines := list(islice(file, 1000)):
                yield from ((line.rstrip(b"\n") + b"\n", decode(line)) for line in lines)
                progress()


def _labels(shown: pa.Table, clicked: pa.Table, window: str) -> tuple[Array, Counts]:
    """The label of each impression in its own order, and -1 for one that was logged twice."""
    joiner, labels = Joiner(JoinerConfig(window=window)), np.full(len(shown), -1, np.int8)
    shown = shown.append_column("number", pa.arange(0, len(shown)))
    for rows in joiner.join([shown.sort_by("time")], [clicked.sort_by("time")]):
        labels[rows["number"].to_numpy()] = rows["label"].to_numpy()
    return labels, joiner.counts
