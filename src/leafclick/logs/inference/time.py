"""Which column says when an impression was shown, and in what format."""

import re
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.inference.column import Column
from leafclick.logs.inference.hints import Hints
from leafclick.logs.io.batch import Batch, shown
from leafclick.logs.io.layout import match
from leafclick.logs.io.options import EPOCH_UNITS, TimeColumn
from leafclick.logs.io.times import from_pattern
from leafclick.schema import InputError, parse

TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?$"
_INSTANT = (
    r"((event|impression|imp|request|log|server|unix|epoch|shown?|served|created)_?)?"
    r"(time|time_?stamp|date_?time|ts|at|epoch)(_?(s|sec|ms|us|ns|utc))?"
)
_PERIOD = r"((event|impression|log)_?)?(date|day|hour|dt|ds)"
_TIMELY = r"time|timestamp|datetime|date|day|hour|ts|dt|ds|at|epoch"
_OTHER_EVENT = r"sign_?up|birth|dob|regist\w+|upload\w*|install\w*|updated?|start|end|first|last"
_YEAR_2000, _YEAR_2010, _YEAR_2040 = 946_684_800, 1_262_304_000, 2_208_988_800
_MOST = 0.9  # a few values that do not fit are faults in the file, and reading it names them
_COMPACT = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_DATES = [
    *(f"{a}{mark}{b}{mark}{year}" for a, b in (("%d", "%m"), ("%m", "%d")) for mark in "/-"
      for year in ("%Y", "%y")),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%d %B %Y"),
]  # fmt: skip
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S%z", " %I:%M %p", " %I:%M:%S %p"]


def guess_time_column(columns: list[Column], hints: Hints, rows: Batch) -> TimeColumn | None:
    if hints.time == "none":
        return None
    if hints.time:
        column = Column(match(hints.time, rows.names) or hints.time, rows.raw(hints.time))
    elif found := _guess_column(columns, rows.source):
        column = found
    elif hints.time_format:
        raise InputError(f"{rows.source}: name the column for --time-format, with --time.")
    else:
        return None
    settings: dict[str, Any] = {
        "column": column.name,
        "format": hints.time_format or _guess_format(column, rows.source),
    }
    settings |= {"time_of_day": _guess_time_of_day(columns, column)} | hints.given(
        "time_of_day", "zone"
    )
    return parse(TimeColumn, settings, rows.source, "time")


def _guess_column(columns: list[Column], source: str) -> Column | None:
    """The one column that is clearly the time; None when no column could be."""
    timed = [column for column in columns if time_formats(column)]
    whole = [column for column in timed if column.texts.null_count < len(column.texts) / 10]
    instants = [column for column in whole if column.is_named(_INSTANT)]
    periods = [column for column in whole if column.is_named(_PERIOD)]
    unread = [column for column in columns if column.is_named(_INSTANT) and len(column.stated) > 1]
    candidates = instants or periods or unread or whole
    if len(candidates) > 1 or any(column.mentions(_OTHER_EVENT) for column in candidates):
        listed = ", ".join(repr(column.name) for column in whole or candidates)
        raise InputError(
            f"{source}: name the column with each impression's time, with --time. These hold "
            f"times: {listed}. To take the rows in their order, pass --time none."
        )
    return candidates[0] if candidates else None


def _guess_time_of_day(columns: list[Column], dates: Column) -> str | None:
    """The one column of times of day, when the time column has none."""
    if dates.share(r":|T\d|^\d{9}|^\d{4}-\d\d-\d\d \d") > dates.share(r"[T ]00:00:00(\.0+)?$"):
        return None
    found = [
        column
        for column in columns
        if column.share(TIME_OF_DAY) >= _MOST
        and not column.mentions(f"{_OTHER_EVENT}|duration|length")
    ]
    found = [column for column in found if column.mentions(_TIMELY)] or found
    return found[0].name if len(found) == 1 and found[0].texts.null_count == 0 else None


def _guess_format(column: Column, source: str) -> str:
    formats = time_formats(column, is_time=True)
    if len(formats) == 1:
        return formats[0]
    example = shown(column.stated[0].as_py() if len(column.stated) else None)
    where = f"{source}, column {column.name!r}: {example}"
    if formats:
        flags = " or ".join(f"--time-format '{format}'" for format in formats)
        raise InputError(f"{where} can be read in more than one way. Pass {flags}.")
    raise InputError(
        f"{where} is not a time in a known format. Pass --time-format with a unit such as seconds "
        "or a pattern such as '%d/%m/%Y %H:%M', or --time none to take the rows in their order."
    )


def time_formats(column: Column, is_time: bool = False) -> list[str]:
    """The formats that fit a column best. Numbers count only with a reason to think them times."""
    if column.share(r"^(\d{4}-\d\d-\d\d([T ]\d[\d:].*)?|\d{8}T\d\d[\d.:+Z-]*)$") >= _MOST / 2:
        return ["iso"]
    if column.share(r"^\d+([.,]\d+)?$") >= _MOST:
        return _number_formats(column, is_time or column.mentions(_TIMELY))
    if column.share(r"^(\d{1,4}[-/. ]\w{1,9}[-/. ]|\pL{3,9} \d\d?, )\d{1,4}\b") < _MOST:
        return []
    patterns = [date + hour for date in _DATES for hour in _HOURS]
    examples = column.stated[:3].to_pylist()
    return _best(column.stated, [p for p in patterns if any(_fits(e, p) for e in examples)])


def _number_formats(column: Column, is_time: bool) -> list[str]:
    texts = column.stated.filter(pc.match_substring_regex(column.stated, r"^\d+([.,]\d+)?$"))
    digits = len(texts[0].as_py())
    if is_time and column.share(rf"^\d{{{digits}}}$") >= _MOST:
        patterns = _COMPACT.get(digits, []) if re.match("20|[12]", texts[0].as_py()) else []
        if formats := _best(texts, [p for p in patterns if _fits(texts[0].as_py(), p)]):
            return formats[:1]
    numbers = pc.replace_substring(texts, ",", ".").cast(pa.float64())
    # Of a column that is surely times, the middle tells the unit, and reading names the misfits.
    ends = [0.5, 0.5] if is_time and column.is_named(_INSTANT) else [0.02, 0.98]
    low, high = pc.quantile(numbers, ends, interpolation="nearest").to_pylist()
    for unit, nanoseconds in list(EPOCH_UNITS.items())[1:]:
        first, last = low * nanoseconds / 1e9, high * nanoseconds / 1e9
        brief = first >= _YEAR_2010 and 0 < last - first < 3e7 and not column.mentions("id|key")
        if first >= _YEAR_2000 and last < _YEAR_2040 and (is_time or brief):
            return [unit]
    return []


def _fits(example: str, pattern: str) -> bool:
    try:
        return 1990 <= datetime.strptime(example, pattern).year < 2040 or "%Y%m" not in pattern
    except ValueError:
        return False


def _best(texts: pa.Array, patterns: list[str]) -> list[str]:
    some = texts.take(list(range(0, len(texts), len(texts) // 2000 + 1)))
    misfits = {pattern: from_pattern(some, pattern, "UTC").null_count for pattern in patterns}
    fewest = min(misfits.values(), default=0)
    best = [pattern for pattern in patterns if misfits[pattern] == fewest <= len(some) / 2]
    return [p for p in best if "%B" not in p or p.replace("%B", "%b") not in best]  # as in May
