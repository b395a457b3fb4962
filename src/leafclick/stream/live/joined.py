"""The streams of joined rows: how a shard writes them, and how a trainer reads them all."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.slates import MAX_SLATE
from leafclick.stream.joiner import Counts
from leafclick.stream.live import messages
from leafclick.stream.live.broker import POLL, Broker, Command
from leafclick.stream.packing import check_version, pack_table, unpack_table

log = logging.getLogger(__name__)

VERSION = 1
_ROWS_PER_ENTRY = 10_000
_NO_ROWS = pa.schema(
    {"request_id": pa.string(), "time": pa.int64(), "label": pa.int8()}
).empty_table()


class Position(NamedTuple):
    """How far one shard's stream has been read. It survives a trip through JSON."""

    entry: str = "0-0"
    rows: int = 0  # taken from that entry


def publishing(stream: str, rows: list[pa.Table], counts: Counts, last: bool) -> list[Command]:
    """The commands that append rows to a shard's stream, many to an entry."""
    table = pa.concat_tables(rows) if rows else _NO_ROWS
    parts = [(part.combine_chunks(), False) for part in _entries(table)]
    about = {"version": VERSION, "counts": asdict(counts)}
    return [
        ("XADD", stream, "*", "about", json.dumps(about | {"end": end}), "rows", pack_table(part))
        for part, end in parts + [(_NO_ROWS, True)] * last
    ]


def _entries(rows: pa.Table) -> Iterator[pa.Table]:
    """Cut between two times where possible, so that a reader gets each slate whole."""
    times, start = rows["time"].to_numpy(), 0
    while start < len(rows):
        stop = min(start + _ROWS_PER_ENTRY, len(rows))
        stop += int(np.searchsorted(times[stop : stop + MAX_SLATE], times[stop - 1], "right"))
        yield rows[start:stop]
        start = stop


class _Cursor:
    """One shard's stream, with the unread rows of its current entry."""

    def __init__(self, broker: Broker, shard: int, position: Position) -> None:
        self.broker, self.stream, self.position = broker, broker.key("joined", shard), position
        self.rows, self.counts, self.ended = _NO_ROWS, Counts(), False
        self.heard, self.skipped = time.monotonic(), False
        self._load(position.entry)

    def refill(self) -> None:
        if len(self.rows) == 0 and not self.ended:
            self._load(f"({self.position.entry}")

    def _load(self, start: str) -> None:
        found = self.broker.retrying(lambda: self.broker.read(self.stream, start, 1))
        for entry, (_, header, _, rows) in found:
            about = json.loads(header)
            check_version(about["version"], VERSION, f"The stream {self.stream}")
            if entry.decode() != self.position.entry:
                self.position = Position(entry.decode(), 0)
            self.rows = unpack_table(rows).slice(self.position.rows)
            self.counts, self.ended = Counts(**about["counts"]), about["end"]
            self.heard, self.skipped = time.monotonic(), False

    def take(self, until: int) -> pa.Table:
        count = int(np.searchsorted(self.rows["time"].to_numpy(), until, side="right"))
        taken, self.rows = self.rows.slice(0, count), self.rows.slice(count)
        self.position = Position(self.position.entry, self.position.rows + count)
        self.heard = time.monotonic()
        return taken

    def is_awaited(self, patience: float) -> bool:
        """Whether rows of other shards should wait for this one's next entry."""
        if len(self.rows) or self.ended or self.skipped:
            return False
        if time.monotonic() - self.heard > patience:
            log.warning("Nothing new in %s for %g s; going on without it.", self.stream, patience)
            self.skipped = True
        return not self.skipped


class JoinedRows:
    """The rows of all shards, merged in time order.

    A shard that is silent for `patience` seconds stops holding the others up, and its rows then
    come out of order. To see each row once, save `positions` together with what was learnt from
    the rows, and only then `trim` to them.
    """

    def __init__(
        self, broker: Broker, positions: Sequence[Sequence] = (), patience: float = 30.0
    ) -> None:
        self._broker, self._patience = broker, patience
        shards = _await_shards(broker)
        starts = [Position(*position) for position in positions] or [Position()] * shards
        self._cursors = [
            _Cursor(broker, shard, start)
            for shard, start in zip(range(shards), starts, strict=True)
        ]

    @property
    def positions(self) -> list[Position]:
        """Just after the last row that `read` returned, for each shard."""
        return [cursor.position for cursor in self._cursors]

    @property
    def counts(self) -> Counts:
        """The sum of the shards' counts, with their click `coverage`."""
        return sum((cursor.counts for cursor in self._cursors), Counts())

    @property
    def finished(self) -> bool:
        return all(cursor.ended for cursor in self._cursors)

    def read(self, wanted: Callable[[str], bool] = lambda _: True) -> pa.Table:
        """The next rows, or none after a short wait: `request_id`, `time`, `label`, the original
        message, and a text column for each `wanted` field that any of these impressions has."""
        for cursor in self._cursors:
            cursor.refill()
        ready = [cursor for cursor in self._cursors if len(cursor.rows)]
        if not ready or any(cursor.is_awaited(self._patience) for cursor in self._cursors):
            time.sleep(0 if self.finished else POLL)
            return _NO_ROWS
        until = min(cursor.rows["time"][-1].as_py() for cursor in ready)
        rows = messages.spread(pa.concat_tables(cursor.take(until) for cursor in ready), wanted)
        return rows.sort_by("time") if len(ready) > 1 else rows

    def trim(self, positions: Sequence[Sequence]) -> None:
        """Delete the entries that lie wholly before `positions`."""
        commands = [
            ("XTRIM", cursor.stream, "MINID", entry)
            for cursor, (entry, _) in zip(self._cursors, positions, strict=True)
        ]
        self._broker.retrying(lambda: self._broker.send(commands))

    def dead_letters(self, rows: pa.Table, reason: str) -> list[Command]:
        """The commands that set rows aside, for `Checkpoint.commit` or `Broker.send`."""
        source = self._broker.key("joined")
        return [
            messages.dead_letter(self._broker, source, reason, message)
            for message in rows[messages.ORIGINAL].to_pylist()
        ]


def _await_shards(broker: Broker) -> int:
    if (shards := broker.retrying(broker.shards)) is None:
        log.info("Waiting for a joiner of the loop %r at %s.", broker.name, broker.where)
    while shards is None:
        time.sleep(POLL)
        shards = broker.retrying(broker.shards)
    return shards
