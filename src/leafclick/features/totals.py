"""What the counts of the whole log and of its contexts say at each row's cutoff."""

from typing import NamedTuple, TypeVar

import numpy as np
from numba.extending import register_jitable

from leafclick.features.counters import CLICKS, IMPRESSIONS, LAST_SEEN
from leafclick.jit import njit
from leafclick.schema import HOUR, Array

NEVER = -(2**62)
WHOLE_LOG = np.uint64(1)  # the key that every row has
CONTEXT_PRIOR = 2.0  # a context's click rate leans on the whole log's as if on this many clicks
Number = TypeVar("Number", float, Array)


class Moments(NamedTuple):
    """For each row."""

    ends: Array  # (rows, 1): where its windows end
    starts: Array  # (rows, windows): where each starts
    now: Array  # the time that ages run to
    expiry: Array  # an entity last seen before this is forgotten
    prior: Array  # the whole log's click rate, up to the last full hour
    offsets: Array  # the log-odds of its context


@register_jitable
def overall_rate(clicks: Number, impressions: Number) -> Number:
    return (clicks + 0.5) / (impressions + 1)


@register_jitable
def context_rate(clicks: Number, impressions: Number, overall: Number) -> Number:
    return (clicks + CONTEXT_PRIOR) / (impressions + CONTEXT_PRIOR / overall)


@njit(cache=True, nogil=True, inline="always")
def _counts(states: Array, start: int, stop: int, moment: float) -> tuple[float, float, float]:
    """The time, the clicks and the impressions of the last of these states before the moment."""
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if states[middle, LAST_SEEN] < moment else (low, middle)
    if low == start:
        return -np.inf, 0.0, 0.0
    return states[low - 1, LAST_SEEN], states[low - 1, CLICKS], states[low - 1, IMPRESSIONS]


@njit(cache=True, nogil=True, inline="always")
def _span(keys: Array, starts: Array, key: np.uint64) -> tuple[int, int]:
    k = np.searchsorted(keys, key)
    return starts[k], starts[k + (k < len(keys) and keys[k] == key)]


@njit(cache=True, nogil=True)
def moments(
    keys: Array,
    starts: Array,
    states: Array,
    contexts: Array,
    times: Array,
    cutoffs: Array,
    windows: Array,
    sliding_until: float,
    staleness: float,
    retention: float,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """`Moments`, from a segment of totals. `sliding_until` is NaN unless the windows slide."""
    n, (first, last) = len(times), _span(keys, starts, WHOLE_LOG)
    ends, window_starts = np.empty((n, 1)), np.empty((n, len(windows)))
    now, expiry, prior, offsets = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    end = hourly = overall = np.nan
    for i in range(n):
        if i == 0 or cutoffs[i] != cutoffs[i - 1]:
            end = max(_counts(states, first, last, cutoffs[i])[0] + 1, NEVER)
            end = end if np.isnan(sliding_until) else min(cutoffs[i], sliding_until)
            _, clicks, impressions = _counts(states, first, last, end // HOUR * HOUR)
            hourly = overall_rate(clicks, impressions) if impressions else np.nan
            _, clicks, impressions = _counts(states, first, last, end)
            overall = overall_rate(clicks, impressions) if impressions else np.nan
        ends[i, 0], expiry[i], prior[i] = end, end - retention, hourly
        now[i] = min(times[i], end + staleness)
        for w, window in enumerate(windows):
            window_starts[i, w] = end - window
        start, stop = _span(keys, starts, contexts[i])
        _, clicks, impressions = _counts(states, start, stop, end)
        rate = context_rate(clicks, impressions, overall)
        offsets[i] = np.log(rate / (1 - rate))
    return ends, window_starts, now, expiry, prior, offsets
