"""Sliding windows, as release 0.1 had them.

Today a row's windows end at the last row that the model knows. In a model of format 1, and in a
project that still sets `features.counters` and refreshes continuously, they end at the row's
cutoff instead. They stop sliding `GRACE` after the model's `as_of`.
"""

from typing import Literal

import numpy as np

from leafclick.schema import SECOND, Array, Frozen

GRACE = 600 * SECOND


class CountersSetting(Frozen, frozen=True):
    """A project of format 1 ships the model that it measures, with its history as of this time."""

    counters: Literal["test_start", "log_end"] | None = None

    def slides(self, refresh_period: int) -> bool:
        return self.counters is not None and refresh_period == 0


def window_ends(cutoffs: Array, as_of: int) -> Array:
    return np.minimum(cutoffs, as_of + GRACE).astype(np.float64)
