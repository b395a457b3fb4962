"""What a ranker logs, and the queue that keeps a slow or broken sink from slowing a request.

An event is one line of JSON. Times are microseconds since 1970, and `received` is the server's.
"""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from leafclick.serving.cells import Cells
from leafclick.stream.packing import check_version

log = logging.getLogger(__name__)
DropReason = Literal["queue_full", "write_failed"]

FORMAT = 1
MOST_QUEUED = 64 << 20  # bytes
BATCH = 1000  # events
FLUSH_EVERY = 0.05  # seconds
RETRY_PAUSES = (0.1, 0.3, 0.6)  # seconds
CLOSING = 5.0  # the most seconds that a shutdown waits for the sink


class ShownItem(NamedTuple):
    candidate: int  # its index in the request
    p_click: float
    cells: Cells


class SlateEvent(NamedTuple):
    request_id: str
    time: int
    received: int
    version: str  # of the model that ranked it
    context: Cells
    items: list[ShownItem]


class ClickEvent(NamedTuple):
    request_id: str
    candidate: int
    time: int
    received: int


Event = SlateEvent | ClickEvent


def encode(event: Event) -> bytes:
    kind = "slate" if isinstance(event, SlateEvent) else "click"
    return json.dumps({"format": FORMAT, "event": kind, **event._asdict()}).encode() + b"\n"


def decode(line: bytes) -> Event | None:
    """None for a damaged line, such as a kill or a power cut leaves.

    >>> line = encode(ClickEvent("r1", candidate=3, time=20, received=20))
    >>> decode(line).candidate, decode(line[:30])
    (3, None)
    """
    try:
        values = json.loads(line)
        version, kind = int(values.pop("format")), values.pop("event")
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    check_version(version, FORMAT, "An event that the server logged")
    try:
        if kind == "click":
            return ClickEvent(**values)
        return SlateEvent(**values | {"items": list(map(ShownItem._make, values["items"]))})
    except (KeyError, TypeError):
        return None


class Sink(Protocol):
    def write(self, lines: Sequence[bytes]) -> None:
        """Store these events, or raise an error. After one, it may be given them again."""

    def close(self) -> None: ...


class EventQueue:
    """A thread writes the events to the sink, in order. `on_drop` is told of any lost."""

    def __init__(
        self, sink: Sink, on_drop: Callable[[DropReason, int], None] = lambda *_: None
    ) -> None:
        self._sink, self._on_drop = sink, on_drop
        self._lines: deque[bytes] = deque()  # those that are being written included
        self._bytes, self._lock = 0, threading.Lock()
        self._closing, self._is_failing = threading.Event(), False
        self._writer = threading.Thread(target=self._run, name="event writer", daemon=True)
        self._writer.start()

    def put(self, event: Event) -> None:
        line = encode(event)
        with self._lock:
            if has_room := self._bytes + len(line) <= MOST_QUEUED:
                self._lines.append(line)
                self._bytes += len(line)
        if not has_room:
            self._on_drop("queue_full", 1)

    def close(self) -> None:
        """Write what is queued, unless the sink hangs."""
        self._closing.set()
        self._writer.join(CLOSING)
        if self._writer.is_alive():
            log.warning("warning: stopping with %s events unwritten.", f"{len(self._lines):,}")
            self._on_drop("write_failed", len(self._lines))
        else:
            self._sink.close()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(FLUSH_EVERY)
            with self._lock:
                lines = list(self._lines)
            is_writable = True
            for start in range(0, len(lines), BATCH):
                batch = lines[start : start + BATCH]
                # After a failure the rest go too, so that a dead sink leaves no backlog.
                is_writable = is_writable and self._write(batch)
                if not is_writable:
                    self._on_drop("write_failed", len(batch))
                with self._lock:
                    self._bytes -= sum(len(self._lines.popleft()) for _ in batch)

    def _write(self, batch: list[bytes]) -> bool:
        """Try for a second. Only the start and the end of a fault are logged."""
        for pause in (0, *RETRY_PAUSES):
            time.sleep(pause)
            try:
                self._sink.write(batch)
            except Exception as error:  # whatever it is, this thread must go on
                fault = error
            else:
                if self._is_failing:
                    log.info("Events are being logged again.")
                self._is_failing = False
                return True
        if not self._is_failing:
            log.warning("warning: events are being dropped, as they cannot be logged: %s", fault)
        self._is_failing = True
        return False
