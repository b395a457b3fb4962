"""Single Python values as times, for the fast path, as `times.py` reads a column of them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from leafclick.logs.io import cells
from leafclick.logs.io.cells import Unusual
from leafclick.logs.io.frames import plain_value
from leafclick.logs.io.options import EPOCH_UNITS
from leafclick.logs.io.times import EARLIEST_BARE
from leafclick.schema import SECOND

_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
)
# What the directives of a pattern may match, if Python's parser and pandas' are to agree.
_DIRECTIVES = dict.fromkeys("mdHIMS", r"\d\d?") | {
    **{"Y": r"\d{4}", "y": r"\d\d", "f": r"\d{1,6}", "z": r"(Z|[-+]\d\d:?[0-5]\d)"},
    **{"b": "[A-Z][a-z]{2}", "B": "[A-Z][a-z]+", "p": "[AP]M"},
}
_EPOCH, _MICROSECOND, _MINUTE = datetime(1970, 1, 1), timedelta(microseconds=1), 60 * SECOND
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_LAST_RULES = 2037  # the year after which Arrow knows of no change of the clocks


class CellTimes:
    """Reads cells of one format, as microseconds since 1970 UTC."""

    def __init__(self, format: str, zone: str) -> None:
        self._format, self._zone = format, zone
        self._pattern = _strict(format) if "%" in format else None

    def time(self, cell: Any) -> int:
        if isinstance(cell, datetime):
            return self._from_datetime(cell)
        value, unit = plain_value(cell), self._format
        if self._pattern:
            value = cells.category(value) or ""
            if self._pattern.fullmatch(value):
                return self._from_datetime(datetime.strptime(value, self._format))
        elif isinstance(value, str) and value.isascii() and value.isdigit():
            value = int(value)
        if isinstance(value, str) and _ISO.fullmatch(value):
            return self._from_datetime(datetime.fromisoformat(value))
        if unit == "nanoseconds" and type(value) is int:
            return value // 1000
        if unit == "nanoseconds" or type(value) not in (int, float):
            raise Unusual
        if unit == "iso" and value < EARLIEST_BARE:
            raise Unusual
        return round(value * (EPOCH_UNITS.get(unit, EPOCH_UNITS["seconds"]) / 1000))

    def _from_datetime(self, moment: datetime) -> int:
        """datetime's own subtraction is several times faster than that of pandas' subclass."""
        if moment.tzinfo is None:
            return to_utc(datetime.__sub__(moment, _EPOCH) // _MICROSECOND, self._zone)
        return datetime.__sub__(moment, _UTC_EPOCH) // _MICROSECOND


def _strict(pattern: str) -> re.Pattern[str]:
    """The texts that plainly have this pattern. Adjacent numbers must have all their digits."""

    def expression(part: re.Match[str]) -> str:
        found = _DIRECTIVES.get(part[1], "(?!)") if part[1] else re.escape(part[0])
        return found.removesuffix("?") if re.search("%[YymdHIMS]%", pattern) else found

    return re.compile(re.sub(r"(?s)%(.)|.", expression, pattern), re.ASCII)


def to_utc(local: int, zone: str) -> int:
    return local if zone == "UTC" else local - _offset(local // _MINUTE, zone)


@lru_cache(8192)
def _offset(local_minute: int, zone: str) -> int:
    moment, rules = _EPOCH + timedelta(minutes=local_minute), ZoneInfo(zone)
    offset = rules.utcoffset(moment)
    clocks_change = offset != rules.utcoffset(moment.replace(fold=1))
    if offset is None or clocks_change or moment.year > _LAST_RULES:
        raise Unusual
    return offset // _MICROSECOND
