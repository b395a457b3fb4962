"""The days of the test rows, and the blocks of time that they are cut into."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.evaluation.intervals import Blocks, blocks_per_day
from leafclick.schema import DAY, SECOND, Array

STUB = 0.5  # a first or last day below this share of the others' median joins its neighbour
MOST_DAYS = 32  # with more, consecutive days count as one
ONE_SECOND = SECOND / DAY


def local_days(times: Array, timezone: str | None) -> Array | None:
    """Each row's calendar day, counted from 1970. None if the log has no timestamps.

    >>> local_days(np.array([0, DAY - 1]), "Asia/Tokyo")
    array([0, 1])
    """
    return _local_times(times, timezone) // DAY if timezone else None


def fractional_days(times: Array, timezone: str | None) -> Array | None:
    """`local_days`, with the time of day as a fraction."""
    return _local_times(times, timezone) / DAY if timezone else None


def _local_times(times: Array, timezone: str) -> Array:
    local = pc.local_timestamp(pa.array(times, pa.timestamp("us", timezone)))
    return local.cast(pa.int64()).to_numpy()


def whole_days(days: Array, weights: Array) -> Array:
    """Each row's day, numbered from zero. A few hours at either end are no day of their own.

    >>> whole_days(np.array([5, 6, 7, 8]), weights=np.array([24, 24, 24, 7]))
    array([0, 1, 2, 2])
    """
    day = np.unique(days, return_inverse=True)[1]
    sizes = np.bincount(day, weights)
    first, last = 0, len(sizes) - 1
    if first < last and sizes[-1] < STUB * np.median(sizes[:-1]):
        last -= 1
    if first < last and sizes[0] < STUB * np.median(sizes[1:]):
        first += 1
    count = last - first + 1
    return (day.clip(first, last) - first) * min(count, MOST_DAYS) // count


def cut_into_blocks(days: Array, weights: Array) -> tuple[Array, Blocks]:
    """Each row's block, and the blocks, from `fractional_days`. Rows of one time stay together.

    >>> cut_into_blocks(np.arange(16) / 8, np.ones(16))[0]
    array([0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7])
    """
    day = whole_days(np.floor(days), weights)
    count = day.max() + 1
    # A day runs from its first row to its last, since it may be cut short, or have a stub added.
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(first, day, days)
    np.maximum.at(last, day, days)
    elapsed = (days - first[day]) / (last - first + ONE_SECOND)[day]
    parts = blocks_per_day(count)
    numbers, block = np.unique(day * parts + (elapsed * parts).astype(int), return_inverse=True)
    return block, Blocks(np.bincount(block, weights), starts=numbers / parts)
