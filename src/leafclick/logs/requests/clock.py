"""A request's times as microseconds since 1970 UTC."""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from leafclick.logs.io import cells
from leafclick.logs.io.cell_times import CellTimes, to_utc
from leafclick.logs.io.cells import Unusual
from leafclick.logs.io.options import TimeColumn
from leafclick.logs.io.times import since_midnight
from leafclick.logs.requests.packing import CACHED, Memory
from leafclick.schema import DAY

_YEAR = 365 * DAY


class Clock:
    def __init__(self, column: TimeColumn) -> None:
        self._column = column
        zone = "UTC" if column.time_of_day else column.zone  # of the first column
        self._from_cell = CellTimes(column.format, zone).time
        self._memory = Memory(self._from_cell)

    def times(self, rows: Sequence[dict], keys: list[str]) -> list[int]:
        """`keys` are those of the time, or of the date and the time of day."""
        moments, memory = map(itemgetter(keys[0]), rows), self._memory
        times = [memory[t] if type(t) in (str, int) else self._from_cell(t) for t in moments]
        earliest, latest = min(times), max(times)
        if earliest < 0 or latest > 200 * _YEAR or latest - earliest > _YEAR:  # or in two units
            raise Unusual
        if len(keys) == 1:
            return times
        pairs = zip(times, [_time_of_day(row[keys[1]]) for row in rows], strict=True)
        return [to_utc(date // DAY * DAY + time, self._column.zone) for date, time in pairs]


@lru_cache(CACHED, typed=True)
def _time_of_day(cell: Any) -> int:
    if (time := since_midnight(cells.category(cell) or "")) is None:
        raise Unusual
    return time
