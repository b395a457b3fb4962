"""What the times of an update say: which rows are strays from the future, and what is missing."""

import time

import numpy as np

from leafclick.schema import DAY, HOUR, SECOND, Array

FOREVER = 2**62
CLOCK_SKEW = 600 * SECOND  # how far another machine's clock may run ahead of this one's
LONG_GAP = 14 * DAY
FEW_STRAYS, STRAY_SHARE = 100, 0.01
FEWEST_AFTER_LONG_GAP = 21  # rows that it takes to move a model by LONG_GAP
LONGEST_DAY = 25 * HOUR


def first_stray(
    times: Array, waiting: Array, latest: int, lateness: int, served: bool = False
) -> int:
    """The time from which an update's rows are strays, or FOREVER.

    `times` are those of its rows, sorted; `waiting` are those of earlier strays; `latest` is that
    of the model's last row. Rows are strays if they are later than the clock, or if they follow
    an unusual gap and are few beside the rows before it. Rows that were `served` here are the
    present traffic, so it is no fault if all of them are ahead.

    >>> hour = np.arange(0, HOUR, 60 * SECOND)
    >>> first_stray(np.append(hour, 9 * HOUR), hour[:0], 0, lateness=6 * HOUR) // HOUR
    9
    >>> first_stray(np.append(hour, 9 * HOUR + hour), hour[:0], 0, lateness=6 * HOUR) == FOREVER
    True
    """
    clock = time.time_ns() // 1000 + CLOCK_SKEW
    possible = times[times < clock]
    later = possible[possible > latest]
    gaps = np.diff(later, prepend=latest)
    # A night or a weekend without traffic is usual if there has been one as long before it. A
    # longer wait for the update's first row says nothing of the sort.
    telling = np.append(np.where(gaps[:1] > LONGEST_DAY, 0, gaps[:1]), gaps[1:])
    longest_before = np.maximum.accumulate(np.append(0, telling))[:-1]
    for index in np.flatnonzero((gaps > _usual_gap(gaps, lateness)) & (gaps > 2 * longest_before)):
        after = len(later) - index
        before, is_long = len(possible) - after, gaps[index] > LONG_GAP
        if before:
            is_few = after <= max(FEW_STRAYS, STRAY_SHARE * before)
            are_strays = after < before and (is_few or is_long)
        else:  # the whole update is ahead
            nearby = np.count_nonzero(np.abs(waiting - later[0]) < LONG_GAP)
            are_strays = is_long and not served and after + nearby < FEWEST_AFTER_LONG_GAP
        if are_strays:
            return int(later[index])
    return clock if len(possible) < len(times) else FOREVER


def missing_period(times: Array, as_of: int, lateness: int) -> tuple[int, int] | None:
    """A gap in the traffic that late rows can no longer fill: between `as_of` and these sorted
    times, or one among them that is far longer than the others."""
    bounds = np.append(as_of, times[times > as_of])
    gaps = np.diff(bounds)
    if not len(gaps):
        return None
    usual, longest = _usual_gap(gaps, lateness), int(gaps.argmax())
    if gaps[0] > usual:
        return int(bounds[0]), int(bounds[1])
    if gaps[longest] > max(usual, 2 * np.delete(gaps, longest).max(initial=0)):
        return int(bounds[longest]), int(bounds[longest + 1])
    return None


def _usual_gap(gaps: Array, lateness: int) -> int:
    """The longest that deserves no comment. In a log that is dated by day, that is a day."""
    by_day = np.all(gaps % HOUR <= 1) or np.all((gaps + 1) % HOUR <= 1)
    is_daily = by_day and gaps[gaps > 1].min(initial=FOREVER) >= 23 * HOUR - 1
    return max(lateness, LONGEST_DAY if is_daily else HOUR)
