"""Write recorded events into the live loop's streams, once each, in time order."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from leafclick.schema import SECOND, InputError
from leafclick.stream.buffer import NO_EVENTS
from leafclick.stream.live import messages
from leafclick.stream.live.broker import POLL, Broker, Command
from leafclick.stream.live.checkpoint import Checkpoint
from leafclick.stream.packing import pack_state, unpack_state

log = logging.getLogger(__name__)
Source = Callable[[], Iterator[pa.Table]]  # gives the events in time order, from the first

VERSION = 1
_BATCH = 5_000
_MAX_GAP = 60.0  # seconds; pacing skips a longer one
_LOG_EVERY = 10.0


class _EventReader:
    """The events of one kind that are still to be written."""

    def __init__(self, batches: Iterable[pa.Table], written: int) -> None:
        self.written = written
        self._pieces = self._cut(batches, skip=written)
        self.rows = next(self._pieces, NO_EVENTS)

    @staticmethod
    def _cut(batches: Iterable[pa.Table], skip: int) -> Iterator[pa.Table]:
        for batch in batches:
            yield from (batch.slice(start, _BATCH) for start in range(skip, len(batch), _BATCH))
            skip = max(0, skip - len(batch))

    def take(self, until: int) -> pa.Table:
        count = int(np.searchsorted(self.rows["time"].to_numpy(), until, side="right"))
        taken, self.rows = self.rows.slice(0, count), self.rows.slice(count)
        self.written += count
        if len(self.rows) == 0:
            self.rows = next(self._pieces, NO_EVENTS)
        return taken


class _Pacer:
    """Event time that runs at `speed` times the wall clock."""

    def __init__(self, speed: float) -> None:
        self._rate = speed * SECOND
        self._origin: tuple[int, float] | None = None

    def wait_for(self, event: int) -> int:
        """Sleep until `event` is due, and return the event time then."""
        if self._origin is None or self._wait(self._origin, event) > _MAX_GAP:
            self._origin = event, time.monotonic()
        if (wait := self._wait(self._origin, event)) > 0:
            time.sleep(max(wait, POLL))
        return event + max(0, round(-self._wait(self._origin, event) * self._rate))

    def _wait(self, origin: tuple[int, float], event: int) -> float:
        return (event - origin[0]) / self._rate - (time.monotonic() - origin[1])


def replay(
    broker: Broker, sources: dict[str, Source], name: str, shards: int, speed: float | None = None
) -> dict[str, int]:
    """Write the "impressions" and the "clicks", then the end markers. Returns how many of each.

    A replay that was interrupted continues where it stopped, if it is given the same `name`.
    """
    return broker.retrying(lambda: _replay(broker, sources, name, shards, speed))


def _replay(
    broker: Broker, sources: dict[str, Source], name: str, shards: int, speed: float | None
) -> dict[str, int]:
    broker.shards(propose=shards)
    _resume(Checkpoint.peek(broker, "replay"), name, broker)  # refuse before displacing another
    checkpoint = Checkpoint(broker, "replay")
    state = _resume(checkpoint.saved, name, broker)
    if state["ended"]:
        log.info("These events are in the loop %r already; nothing is written.", broker.name)
        return state["written"]
    readers = {
        kind: _EventReader(read(), state["written"].get(kind, 0)) for kind, read in sources.items()
    }
    next_log = time.monotonic() + _LOG_EVERY
    for events in _merged(readers, _Pacer(speed) if speed else None):
        state["written"] = {kind: reader.written for kind, reader in readers.items()}
        commands = [add for kind in events for add in _adding(broker, kind, events[kind], shards)]
        checkpoint.commit(pack_state(VERSION, state), commands, drains=False)
        if time.monotonic() >= next_log:
            log.info("Replayed %d events", sum(state["written"].values()))
            next_log += _LOG_EVERY
    streams = [broker.key(kind, shard) for kind in sources for shard in range(shards)]
    markers = [("XADD", stream, "*", *messages.END) for stream in streams]
    checkpoint.commit(pack_state(VERSION, state | {"ended": True}), markers)
    return state["written"]


def _resume(saved: bytes | None, name: str, broker: Broker) -> dict:
    if saved is None:
        return {"name": name, "written": {}, "ended": False}
    state = unpack_state(saved, VERSION, "The replay's saved state")
    if state["name"] != name:
        raise InputError(
            f"The loop {broker.name!r} at {broker.where} already holds {state['name']}. "
            "Start another loop with --name."
        )
    return state


def _merged(readers: dict[str, _EventReader], pace: _Pacer | None) -> Iterator[dict[str, pa.Table]]:
    """Stretches of time, each with its events of both kinds."""
    while times := [reader.rows["time"] for reader in readers.values() if len(reader.rows)]:
        until = min(column[-1].as_py() for column in times)
        if pace:
            until = min(until, pace.wait_for(min(column[0].as_py() for column in times)))
        yield {kind: reader.take(until) for kind, reader in readers.items()}


def _adding(broker: Broker, kind: str, events: pa.Table, shards: int) -> list[Command]:
    streams = [broker.key(kind, shard).encode() for shard in range(shards)]
    homes = messages.shard_of(events["request_id"], shards).tolist()
    return [
        ("XADD", streams[home], b"*", *message)
        for home, message in zip(homes, messages.compose(events), strict=True)
    ]
