"""When a served model learns of labels.

With a refresh every R and a label lag L, a row at time t may use the labels of the rows before
its *cutoff*, floor(t / R) * R - L.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from leafclick.features.history import NEVER
from leafclick.schema import Array, Frozen, Refresh, microseconds

Schedule = Callable[[Array], Array]  # from rows' times to their cutoffs


class ServingConfig(Frozen, frozen=True):
    refresh: Refresh


def schedule(refresh: Refresh, lag: int) -> Schedule:
    """The cutoffs of a model that is refreshed this often.

    >>> schedule("10s", lag=2_000_000)(np.array([9_000_000, 25_000_000]))
    array([-2000000, 18000000])
    """
    if refresh == "never":
        return partial(np.full_like, fill_value=NEVER)
    period = max(microseconds(refresh), 1)
    return lambda times: times // period * period - lag


def deployments(last: int, period: int, lag: int) -> Schedule:
    """The cutoffs of models that are never refreshed, one deployed every `period` until `last`.

    Rows with these are as stale as the rows that such a model will meet.
    """
    return lambda times: np.minimum((times - last) // period, 0) * period + last - lag
