"""Which of a log's other times are worth an age, and which were written after the impression."""

import numpy as np

from leafclick.logs.datasets.roles.timestamp import CLOCK_SKEW, age, is_future
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.roles import Guess
from leafclick.logs.inference.time import time_formats
from leafclick.logs.io.options import TimeColumn, TimeFormat
from leafclick.logs.io.timestamps import TimestampReader
from leafclick.logs.io.values import BadValue
from leafclick.schema import Array

_EVENT = r"pub|publi\w+|posted|created|upload\w*|released?|listed|launch\w*|joined|regist\w+"
_FEW = 0.05  # of the rows


def guess_timestamp(
    column: Column, time: TimeColumn, times: Array | None, decimal: str
) -> tuple[Guess, str | None] | None:
    """The role of a column of times, and the format to state for it. None if it holds no times.

    `times` are those of the impressions, row for row.
    """
    formats = time_formats(column, is_time=column.is_named(rf"(.*_)?({_EVENT})(_(on|m?s|utc))?"))
    if not formats or times is None or len(column.stated) < 2:
        return None
    if time.format not in formats and len(formats) > 1:
        reason = (
            f"holds times that can be read as {' or '.join(formats)}, so it is ignored. To use "
            "its age, give it the role timestamp, and its format under timestamps"
        )
        return Guess("ignore", reason, warn=True), None
    stated = formats[0] if time.format not in formats and "%" in formats[0] else None
    try:
        read = TimestampReader(TimeFormat(format=stated), time, (), decimal).column(column.texts)
    except BadValue:
        return Guess("ignore", "times, not all of which can be read"), None
    present = read.is_valid().to_numpy(zero_copy_only=False)
    guess = _by_ages(read.drop_null().to_numpy(), times[present])
    return guess, stated if guess.role == "timestamp" else None


def _by_ages(timestamps: Array, times: Array) -> Guess:
    ages = age(timestamps, times)
    if (np.abs(ages) > CLOCK_SKEW).mean() < _FEW or _follows_the_clock(timestamps, times):
        return Guess("ignore", "another time")
    if (future := is_future(ages).mean()) > _FEW / 5:
        reason = (
            f"lies after the impression on {future:.0%} of its rows, so it is ignored: it may "
            "give the label away. If it is known beforehand, as the end of an offer is, give it "
            "the role timestamp"
        )
        return Guess("ignore", reason, warn=True)
    return Guess("timestamp", "a time before the impression, used as its age")


def _follows_the_clock(timestamps: Array, times: Array) -> bool:
    """Whether it hardly ever goes back as the log goes on, like the impression's own date."""
    order = np.argsort(times, kind="stable")
    steps = np.diff(timestamps[order])
    moments = np.count_nonzero((steps != 0) | (np.diff(times[order]) != 0))
    return bool(np.count_nonzero(steps < 0) <= _FEW * moments)
