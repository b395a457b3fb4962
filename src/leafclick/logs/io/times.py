"""Raw times as microseconds since 1970 UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io.options import EPOCH_UNITS, TimeColumn
from leafclick.logs.io.values import (
    NO_TEXT,
    BadValue,
    categories,
    convert,
    is_number,
    refuse,
    text,
    without,
)
from leafclick.schema import DAY, SECOND, InputError

_REMEDY = (
    "Write it as ISO 8601, or state its format (the flag --time-format; time.format in a "
    "dataset file)"
)
NUMBER = r"^[-+]?\d+(\.\d*)?([eE][-+]?\d+)?$"
_OFFSET = r"[T ]\d\d.*(Z|[-+]\d\d(:?\d\d)?)$"
_ISO_VARIANTS = [
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)", r"\1-\2-\3T\4:\5"),
    (r"^(\d{4})(\d\d)(\d\d)T", r"\1-\2-\3T"),
    (r"^(.{10}[T ])(\d:)", r"\10\2"),
]
_TIME_OF_DAY = re.compile(r"(?i)(\d\d?)(?::([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)? ?([AP]M)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = 9.2e18  # nanoseconds that fit 64 bits: the year 2261
EARLIEST_BARE = 1e8  # with no unit stated, a smaller number could be a date such as 20260131


def microseconds_utc(values: pa.Array, time: TimeColumn, decimal: str = ".") -> pa.Array:
    """Read times in the column's format. Datetimes and ISO 8601 are understood under any format.

    >>> time = TimeColumn(column="t", format="seconds")
    >>> microseconds_utc(pa.array(["1.5", "1970-01-01T01:00:02+01:00"]), time).to_pylist()
    [1500000, 2000000]
    """
    found = optional_times(values, time, decimal)
    refuse(found.is_null(), "is not a time. Every row needs one")
    return found


def optional_times(values: pa.Array, time: TimeColumn, decimal: str) -> pa.Array:
    """The same, with null for an empty cell."""
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _from_datetimes(values, time.zone)
    if "%" in time.format:
        texts = categories(values)
        return _fill(from_pattern(texts, time.format, time.zone), texts, time)
    if is_number(values):
        return _from_numbers(values, time.format)
    return _from_text(without(text(values), [""]), time, decimal)


def _from_datetimes(values: pa.Array, zone: str) -> pa.Array:
    """Where the clocks change, an hour that came twice is read as the first."""
    known_zone = getattr(values.type, "tz", None)
    values = values.cast(pa.timestamp("us", known_zone), safe=False)
    if known_zone is None and zone != "UTC":
        values = pc.assume_timezone(values, zone, ambiguous="earliest", nonexistent="latest")
    return values.cast(pa.int64())


def _from_numbers(values: pa.Array, format: str) -> pa.Array:
    unit = EPOCH_UNITS.get(format, EPOCH_UNITS["seconds"])
    counts = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    known = values.is_valid().to_numpy(zero_copy_only=False)
    wrong = ~(np.abs(counts) < _LATEST / unit) | ((format == "iso") & (counts < EARLIEST_BARE))
    name = "seconds" if format == "iso" else format
    if (wrong & known).any():
        good = int((known & ~wrong).argmax()) if (known & ~wrong).any() else None
        raise BadValue(
            int((wrong & known).argmax()), f"is not a time in {name} since 1970. {_REMEDY}", good
        )
    if unit == 1 and pa.types.is_integer(values.type):
        return pc.divide(values.cast(pa.int64()), 1000)
    return pa.array(np.rint(np.nan_to_num(counts) * (unit / 1000)).astype(np.int64), mask=~known)


def _from_text(texts: pa.Array, time: TimeColumn, decimal: str) -> pa.Array:
    if decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    if (counts := _as_numbers(texts)) is not None:
        return _from_numbers(counts, time.format)
    counts = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, NO_TEXT)
    numbers = _as_numbers(counts)
    return _fill(_from_numbers(numbers, time.format), texts, time)


def _as_numbers(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(kind)  # a cast that fails is slow, so try a few values first
            return texts.cast(kind)
    return None


def from_pattern(texts: pa.Array, pattern: str, zone: str) -> pa.Array:
    """Null where the pattern does not fit. Arrow's own parser would accept 31 February."""
    distinct = texts.dictionary_encode()
    written = without(distinct.dictionary, ("now", "today"))  # which pandas reads in any pattern
    if "%Z" not in pattern:
        return _from_datetimes(_parsed(written, pattern), zone).take(distinct.indices)
    # pandas refuses a time at which the clocks change, so each zone is applied here.
    zones = pa.array(map(_named_zone, written.to_pylist()), pa.string())
    found = pa.nulls(len(written), pa.int64())
    for name in zones.drop_null().unique().to_pylist():
        own = pc.replace_substring(pc.if_else(pc.equal(zones, name), written, NO_TEXT), name, "UTC")
        local = _parsed(own, pattern.replace("%Z", "UTC"))
        found = pc.coalesce(found, _from_datetimes(local, _zones()[name.lower()]))
    return found.take(distinct.indices)


def _parsed(texts: pa.Array, pattern: str) -> pa.Array:
    import pandas as pd  # slow to import, and not in the small install

    written = texts.to_numpy(zero_copy_only=False)
    try:
        return pa.array(
            pd.to_datetime(written, format=pattern, errors="coerce", utc="%z" in pattern)
        )
    except ValueError as error:
        raise InputError(f"The time format {pattern!r} cannot be used: {error}") from None


def _named_zone(written: str | None) -> str | None:
    words = re.findall(r"[A-Za-z][\w/+-]*", written or "")
    return next((word for word in reversed(words) if word.lower() in _zones()), None)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _fill(found: pa.Array, texts: pa.Array, time: TimeColumn) -> pa.Array:
    """Read as ISO 8601 the texts that have no time yet."""
    if found.null_count == texts.null_count:
        return found
    rest = pc.if_else(found.is_null(), texts, NO_TEXT)
    fault = f"is not a time in the format {time.format!r}. {_REMEDY}"
    return pc.coalesce(found, convert(rest, lambda part: _from_iso(part, time.zone), fault))


def _from_iso(texts: pa.Array, zone: str) -> pa.Array:
    if pc.match_substring_regex(texts, r"^\d{8}T|[T ]\d:").true_count:
        for written, extended in _ISO_VARIANTS:
            texts = pc.replace_substring_regex(texts, written, extended)
    if pc.match_substring_regex(texts, r" [-+UZ]").true_count:  # as databases export them
        texts = pc.replace_substring_regex(texts, r" (UTC|Z)$", "Z")
        texts = pc.replace_substring_regex(texts, r" ([-+][\d:]+)$", r"\1")
    has_offset = pc.match_substring_regex(texts, _OFFSET)
    absolute = pc.if_else(has_offset, texts, NO_TEXT).cast(pa.timestamp("ns", "UTC"))
    local = pc.if_else(has_offset, NO_TEXT, texts).cast(pa.timestamp("ns"))
    return pc.coalesce(_from_datetimes(absolute, zone), _from_datetimes(local, zone))


def on_dates(times_of_day: pa.Array, dates: pa.Array, zone: str) -> pa.Array:
    """Local times like 9:30, 09:30:15.5 or 9 PM, on the UTC days of `dates`."""
    distinct = categories(times_of_day).dictionary_encode()
    parsed = pa.array(map(since_midnight, distinct.dictionary.to_pylist()), pa.int64())
    offsets = parsed.take(distinct.indices)
    refuse(offsets.is_null(), "is not a time of day. Write it like 09:30 or 09:30:15")
    local = dates.to_numpy() // DAY * DAY + offsets.to_numpy()
    return _from_datetimes(pa.array(local, pa.timestamp("us")), zone)


def since_midnight(written: str) -> int | None:
    if not (found := _TIME_OF_DAY.fullmatch(written)) or int(found[1]) > (12 if found[4] else 23):
        return None
    hour = int(found[1]) % 12 + 12 * (found[4].upper() == "PM") if found[4] else int(found[1])
    return round((hour * 3600 + int(found[2] or 0) * 60 + float(found[3] or 0)) * SECOND)


def time_cells(column: TimeColumn, time: int) -> dict[str, str | int]:
    """A moment, written as a log with this time column would have it.

    >>> time_cells(TimeColumn(column="hour", format="%y%m%d%H", zone="Asia/Tokyo"), 90 * SECOND)
    {'hour': '70010109'}
    >>> time_cells(TimeColumn(column="day", format="days", time_of_day="at"), DAY + 90 * SECOND)
    {'day': 1, 'at': '00:01:30'}
    """
    local = (_EPOCH + timedelta(microseconds=time)).astimezone(ZoneInfo(column.zone))
    cells: dict[str, str | int] = {}
    if column.time_of_day:
        time = (local.date() - _EPOCH.date()).days * DAY  # a date is read as a day in UTC
    if column.format in EPOCH_UNITS:
        cells[column.column] = time * 1000 // EPOCH_UNITS[column.format]
    elif column.format == "iso":
        cells[column.column] = (local.date() if column.time_of_day else local).isoformat()
    else:
        cells[column.column] = local.strftime(column.format.replace("%Z", column.zone))
    if column.time_of_day:
        cells[column.time_of_day] = f"{local:%H:%M:%S}"
    return cells


def local_days(times: pa.Array, zone: str) -> pa.Array:
    """The local date in `zone` at each time."""
    return pc.local_timestamp(times.cast(pa.timestamp("us", zone))).cast(pa.date32())
