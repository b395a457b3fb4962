"""When a served model learns of labels.

With a refresh every R and a label lag L, a row at time t may use the labels of the rows before
its *cutoff*, floor(t / R) * R - L.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from leafclick.features.totals import NEVER
from leafclick.jit import njit
from leafclick.schema import Array, Duration, Frozen, Refresh, microseconds

Schedule = Callable[[Array], Array]  # from rows' times to their cutoffs


class ServingConfig(Frozen, frozen=True):
    refresh: Refresh
    lateness: Duration = "6h"


def schedule(refresh: Refresh, lag: int) -> Schedule:
    """The cutoffs of a model that is refreshed this often.

    >>> schedule("10s", lag=2_000_000)(np.array([9_000_000, 25_000_000]))
    array([-2000000, 18000000])
    """
    if refresh == "never":
        return partial(np.full_like, fill_value=NEVER)
    period = _period(refresh)
    return lambda times: times // period * period - lag


def served_cutoffs(
    times: Array, refresh: Refresh, as_of: int, latest: int, lag: int
) -> tuple[Array, Array]:
    """The times, none before `as_of`, and the cutoffs of a model that has counted up to `latest`.

    If it has learnt a row of a row's own period, that update counts as a refresh, and the row
    may use every label that is older than the lag. Otherwise the schedule applies.
    """
    return _served(times, _period(refresh), as_of, latest, lag)


@cache
def _period(refresh: Refresh) -> int:
    return 0 if refresh == "never" else max(microseconds(refresh), 1)


@njit(cache=True, nogil=True)
def _served(times: Array, period: int, as_of: int, latest: int, lag: int) -> tuple[Array, Array]:
    times, cutoffs = np.maximum(times, as_of), np.empty_like(times)
    for i, time in enumerate(times):
        scheduled = time // period * period - lag if period else NEVER
        updated_this_period = latest >= scheduled + lag
        cutoffs[i] = time - lag if updated_this_period else scheduled
    return times, cutoffs


def deployments(last: int, period: int, lag: int) -> Schedule:
    """The cutoffs of models that are never refreshed, one deployed every `period` until `last`.

    Rows with these are as stale as the rows that such a model will meet.
    """
    return lambda times: np.minimum((times - last) // period, 0) * period + last - lag
