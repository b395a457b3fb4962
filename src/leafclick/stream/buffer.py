"""The joiner's queue: events enter as they arrive and leave in time order."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pyarrow as pa

from leafclick.schema import Array, InputError
from leafclick.stream.clock import FOREVER, NEVER, EventClock
from leafclick.stream.packing import pack_table, unpack_table

NO_EVENTS = pa.schema({"request_id": pa.string(), "time": pa.int64()}).empty_table()
_MAX_CHUNKS = 256


class EventBuffer:
    """One stream's events, each with the time at which it is due to be looked at.

    An event is due at its own time. One that arrives *overdue*, more than `disorder` behind the
    stream's clock, is due at once. Both depend on this stream's order of arrival alone.
    """

    def __init__(self, disorder: int) -> None:
        self.disorder = disorder
        self.clock = EventClock()
        self.floor = NEVER  # time that is taken to have passed, whatever the clock says
        self.rows = NO_EVENTS
        self.due: Array = np.empty(0, np.int64)

    @property
    def watermark(self) -> int:
        """No event still to arrive is due before this time."""
        return max(self.clock.now - self.disorder, self.floor)

    @property
    def ended(self) -> bool:
        return self.floor == FOREVER

    def stamp(self, times: Array) -> Array:
        """Note the arrival of events, and return when each is due."""
        if self.ended:
            raise ValueError("This stream has ended and takes no more events.")
        if len(times) and not NEVER // 2 < times.min() <= times.max() < FOREVER // 2:
            raise InputError("Column 'time' has a value over 70,000 years from now. Correct it.")
        watermarks = np.maximum(self.clock.advance(times) - self.disorder, self.floor)
        return np.maximum(times, watermarks)

    def enqueue(self, rows: pa.Table, due: Array) -> None:
        if len(self.due) == 0:
            self.rows = rows.slice(0, 0)
        if len(due) == 0:
            return
        settled = int(np.searchsorted(self.due, due.min(), side="right"))
        tail = pa.concat_tables([self.rows.slice(settled), rows])
        due = np.concatenate([self.due[settled:], due])
        if np.any(due[1:] < due[:-1]):
            order = np.argsort(due, kind="stable")
            tail, due = tail.take(order), due[order]
        self.rows = pa.concat_tables([self.rows.slice(0, settled), tail]) if settled else tail
        self.due = np.concatenate([self.due[:settled], due])
        if self.rows["time"].num_chunks > _MAX_CHUNKS:
            self.rows = self.rows.combine_chunks()

    def dequeue(self, before: int) -> tuple[pa.Table, Array]:
        count = int(np.searchsorted(self.due, before))
        rows, due = self.rows.slice(0, count), self.due[:count]
        self.rows, self.due = self.rows.slice(count), self.due[count:]
        return rows, due

    def save(self) -> tuple[dict[str, Any], bytes]:
        values = {"disorder": self.disorder, "floor": self.floor, "clock": asdict(self.clock)}
        return values, pack_table(self.rows.append_column("@due", pa.array(self.due)))

    @classmethod
    def restore(cls, values: dict[str, Any], packed: bytes) -> Self:
        buffer, rows = cls(values["disorder"]), unpack_table(packed)
        buffer.floor, buffer.clock = values["floor"], EventClock(**values["clock"])
        buffer.rows, buffer.due = rows.drop_columns("@due"), rows["@due"].to_numpy()
        return buffer
