"""Times other than the impression's. They may be missing, and written in a way of their own."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import cells, times, values
from leafclick.logs.io.cell_times import CellTimes
from leafclick.logs.io.frames import as_text, plain_value
from leafclick.logs.io.options import TimeColumn, TimeFormat
from leafclick.schema import DAY

NOT_A_TIME = (*values.NOT_A_NUMBER, "nan", "NaN", "NaT", "0000-00-00", "0000-00-00 00:00:00")
_FAULT = (
    "is not a time that can be read. In the dataset file, state the column's format under "
    "timestamps, or list the value under missing_in"
)
# The largest count of seconds, milliseconds, microseconds and nanoseconds: that of the year 2261.
_LARGEST_COUNTS = np.array([9.2e9, 9.2e12, 9.2e15, 9.2e18])
_MICROSECONDS = np.array([1e6, 1e3, 1, 1e-3])
_DIGITS = re.compile(r"\d+(\.\d+)?", re.ASCII)
_PLAIN_TIMES = range(-70 * 365 * DAY, 200 * 365 * DAY)  # which Python and Arrow read alike


class TimestampReader:
    """Gives microseconds since 1970 UTC, for a column or for one cell.

    What is not `stated` is as in the log's own time column. But with no stated format, a number is
    in the unit that its size shows, since two sources often count in different ones.

    >>> log = TimeColumn(column="time", format="milliseconds")
    >>> reader = TimestampReader(TimeFormat(), log, missing=["0"], decimal=".")
    >>> reader.column(pa.array(["1700000000", "1700000000000", "0"])).to_pylist()
    [1700000000000000, 1700000000000000, None]
    """

    def __init__(
        self, stated: TimeFormat, log: TimeColumn, missing: Sequence[str], decimal: str
    ) -> None:
        format, zone = stated.format or log.format, stated.zone or log.zone
        self._time = TimeColumn(column=log.column, format=format, zone=zone)
        self._finds_units, self._has_pattern = stated.format is None, "%" in format
        self._missing, self._decimal = (*NOT_A_TIME, *missing), decimal
        self._cells = CellTimes(format, zone)

    def column(self, raw: pa.Array) -> pa.Array:
        if pa.types.is_temporal(raw.type) or pa.types.is_nested(raw.type):
            is_missing = pc.is_in(values.text(raw), pa.array(self._missing))
            return self._as_formatted(pc.if_else(is_missing, None, raw))
        texts = values.categories(values.text(raw), self._missing, self._decimal)
        if not self._finds_units:
            return self._as_formatted(texts)
        counted = self._counted(texts)
        rest = pc.if_else(counted.is_null(), texts, values.NO_TEXT)
        return pc.coalesce(counted, self._as_formatted(rest))

    def _as_formatted(self, raw: pa.Array) -> pa.Array:
        try:
            return times.optional_times(raw, self._time, self._decimal)
        except values.BadValue as bad:
            raise values.BadValue(bad.index, _FAULT) from None

    def _counted(self, texts: pa.Array) -> pa.Array:
        """The times of the numbers whose size shows their unit, and null for all else."""
        numbers = pc.replace_substring(texts, self._decimal, ".")
        is_number = pc.match_substring_regex(numbers, times.NUMBER)
        if self._has_pattern:
            dates = times.from_pattern(texts, self._time.format, self._time.zone)
            is_number = pc.and_(is_number, dates.is_null())
        counts = pc.if_else(is_number, numbers, values.NO_TEXT).cast(pa.float64())
        counts = counts.fill_null(0).to_numpy()
        shows_unit = (counts >= times.EARLIEST_BARE) & (counts < _LARGEST_COUNTS[-1])
        return pa.array(_microseconds(np.where(shows_unit, counts, 0)), mask=~shows_unit)

    def cell(self, cell: Any) -> int | None:
        """It raises `Unusual` for a value that only `column` is sure of."""
        text = as_text(plain_value(cell))
        if text is None or text in self._missing:
            return None
        if not isinstance(text, str) or (text := cells.category(text, self._missing)) is None:
            raise cells.Unusual
        count = float(text) if _DIGITS.fullmatch(text) else None
        if count is None or self._has_pattern:
            time = self._cells.time(text)
        elif self._finds_units and times.EARLIEST_BARE <= count < _LARGEST_COUNTS[-1]:
            time = int(_microseconds(count))
        else:
            time = self._cells.time(int(text) if text.isdigit() else count)
        if time not in _PLAIN_TIMES:
            raise cells.Unusual
        return time


def _microseconds(counts: Any) -> Any:
    """Of one number or an array, each in the largest unit that it can be in."""
    units = _MICROSECONDS[_LARGEST_COUNTS.searchsorted(counts, "right")]
    return np.rint(counts * units).astype(np.int64)
