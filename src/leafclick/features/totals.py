"""The totals: impressions and clicks of the whole log, and of each context.

A row's *context* is its position and the size of its slate. The totals give no features of their
own. They tell the other components what to expect of a row, and when the last known row was.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

from leafclick.features import counters
from leafclick.features.component import Component, Outcomes, Viewpoints
from leafclick.features.counters import CLICKS, IMPRESSIONS, LAST_SEEN
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows
from leafclick.features.states import KEEP_ALL, NO_TIME, Limits, StateTable, joined
from leafclick.features.store import Draft, StateStore
from leafclick.jit import njit
from leafclick.schema import HOUR, Array

NEVER = -(2**62)  # a time before every row
WHOLE_LOG = np.uint64(1)  # the key that every row has
CONTEXT_PRIOR = 2.0  # a context's click rate leans on the whole log's as if on this many clicks
Number = TypeVar("Number", float, Array)


class Totals(Component):
    """Its states are those of a counter with no half-lives, and it forgets nothing."""

    name = "totals"

    @property
    def state_width(self) -> int:
        return counters.DECAYED

    @property
    def features(self) -> list[Feature]:
        return []

    def keys(self, rows: KeyedRows) -> Array:
        return self.context_keys(rows.contexts)

    def context_keys(self, contexts: Array) -> Array:
        return np.column_stack([np.full(len(contexts), WHOLE_LOG), contexts])

    def learn(self, draft: Draft, outcomes: Outcomes) -> None:
        counters.count(draft, outcomes, np.empty(0), np.inf, False)

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        pass

    def limits(self, earliest_end: float) -> Limits:
        """`Viewpoints.click_rates` reads the state at the last full hour."""
        return Limits(float(earliest_end // HOUR * HOUR), expiry=-np.inf)


class Traffic:
    """What a store of totals says of the traffic so far."""

    def __init__(self, totals: Totals, store: StateStore) -> None:
        self.totals, self._store = totals, store

    @property
    def click_rate(self) -> float:
        state = self._whole_log(np.inf)
        return float(_overall_rate(state[CLICKS], state[IMPRESSIONS]))

    def last_row_before(self, time: float) -> float:
        """The time of that row, or NEVER."""
        return max(self._whole_log(time)[LAST_SEEN], NEVER)

    def outcomes(self, contexts: Array, times: Array, labels: Array, weights: Array) -> Outcomes:
        """For labelled rows that follow those counted. Each is expected to have the click rate
        of the rows before it in its context, the earlier ones of these included."""
        outcomes = Outcomes(times.astype(np.float64), labels, weights, np.zeros(len(times)))
        draft = self._store.draft(self.totals.context_keys(contexts))
        self.totals.learn(draft, outcomes)
        clicks, shown = (draft.table.states[draft.targets - 1, c] for c in (CLICKS, IMPRESSIONS))
        overall = _overall_rate(clicks[:, 0], shown[:, 0])
        return outcomes._replace(expected=_context_rate(clicks[:, 1], shown[:, 1], overall))

    def ends(self, cutoffs: Array) -> Array:
        """Just after the last row before each cutoff. Windows that end there do not run empty in
        a model that misses its refreshes."""
        table = self._table
        return _ends(table.keys, table.starts, table.states, cutoffs)

    def viewpoints(self, contexts: Array, times: Array, ends: Array, max_age: float) -> Viewpoints:
        """Of rows at these times, whose ages run on for at most `max_age` after their ends."""
        table = self._table
        now, click_rates, offsets = _viewpoints(
            table.keys, table.starts, table.states, contexts, times, ends, max_age
        )
        return Viewpoints(ends, now, click_rates, offsets)

    def _whole_log(self, moment: float) -> Array:
        return self._store.before(np.full((1, 1), WHOLE_LOG), np.array([float(moment)]))[0, 0, 0]

    @cached_property
    def _table(self) -> StateTable:
        """The store is small, and one kernel can answer a request from a single table."""
        return joined(list(self._store.parts(KEEP_ALL)))


@register_jitable
def _overall_rate(clicks: Number, impressions: Number) -> Number:
    """With Jeffreys' prior."""
    return (clicks + 0.5) / (impressions + 1)


@register_jitable
def _context_rate(clicks: Number, impressions: Number, overall: Number) -> Number:
    return (clicks + CONTEXT_PRIOR) / (impressions + CONTEXT_PRIOR / overall)


@njit(cache=True, nogil=True, inline="always")
def _counts(
    keys: Array, starts: Array, states: Array, key: np.uint64, moment: float
) -> tuple[float, float, float]:
    """The time, the clicks and the impressions of a key's last state before the moment."""
    index = np.searchsorted(keys, key)
    if index == len(keys) or keys[index] != key:
        return NO_TIME, 0.0, 0.0
    low, high = starts[index], starts[index + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if states[middle, LAST_SEEN] < moment else (low, middle)
    if low == starts[index]:
        return NO_TIME, 0.0, 0.0
    return states[low - 1, LAST_SEEN], states[low - 1, CLICKS], states[low - 1, IMPRESSIONS]


@njit(cache=True, nogil=True)
def _ends(keys: Array, starts: Array, states: Array, cutoffs: Array) -> Array:
    ends = np.empty(len(cutoffs))
    for row in range(len(cutoffs)):
        if row and cutoffs[row] == cutoffs[row - 1]:
            ends[row] = ends[row - 1]
        else:
            last_seen, _, _ = _counts(keys, starts, states, WHOLE_LOG, cutoffs[row])
            ends[row] = max(last_seen + 1, NEVER)
    return ends


@njit(cache=True, nogil=True)
def _viewpoints(
    keys: Array,
    starts: Array,
    states: Array,
    contexts: Array,
    times: Array,
    ends: Array,
    max_age: float,
) -> tuple[Array, Array, Array]:
    now, click_rates, offsets = np.empty(len(ends)), np.empty(len(ends)), np.empty(len(ends))
    at_the_hour = overall = np.nan  # the whole log's click rates; unknown before the first row
    for row, end in enumerate(ends):
        if row == 0 or end != ends[row - 1]:
            _, clicks, impressions = _counts(keys, starts, states, WHOLE_LOG, end // HOUR * HOUR)
            at_the_hour = _overall_rate(clicks, impressions) if impressions else np.nan
            _, clicks, impressions = _counts(keys, starts, states, WHOLE_LOG, end)
            overall = _overall_rate(clicks, impressions) if impressions else np.nan
        _, clicks, impressions = _counts(keys, starts, states, contexts[row], end)
        rate = _context_rate(clicks, impressions, overall)
        now[row], click_rates[row] = min(times[row], end + max_age), at_the_hour
        offsets[row] = np.log(rate / (1 - rate))
    return now, click_rates, offsets
