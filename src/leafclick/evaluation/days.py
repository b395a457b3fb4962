"""The days of the test rows, and how to probe a measurement's variation between them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from leafclick.evaluation.intervals import DAY_PROBES, NOISE_PROBES, NUDGE
from leafclick.schema import DAY, Array


def local_days(times: Array, timezone: str | None) -> Array | None:
    """Each row's calendar day, counted from 1970. None if the log has no timestamps.

    >>> local_days(np.array([0, DAY - 1]), "Asia/Tokyo")
    array([0, 1])
    """
    if timezone is None:
        return None
    local = pc.local_timestamp(pa.array(times, pa.timestamp("us", timezone)))
    return local.cast(pa.int64()).to_numpy() // DAY


def merged(day: Array) -> Array:
    """Days numbered from zero. When there are more than probes, consecutive ones share a number."""
    return day * min(DAY_PROBES, day.max() + 1) // (day.max() + 1)


def probe_scales(share: Array) -> Array:
    """Student's critical value, with the correction for each day's pull on the mean.

    Days of unequal size have fewer degrees of freedom than their number suggests.
    """
    return stdtrit(max(1, 1 / (share @ share) - 1), 0.975) / np.sqrt(1 - share)


class DayProbes:
    """Small changes to the weights of the days; `intervals.py` says how they are read."""

    def __init__(
        self, days: Array, weights: Array, cluster: Array, counts: Array, seed: int
    ) -> None:
        day = merged(np.unique(days, return_inverse=True)[1])
        self.weights = np.bincount(day, weights)
        share = self.weights / self.weights.sum()
        self.shape = (counts.shape[1], len(share))
        self.cell = cluster * len(share) + day
        self.scales = probe_scales(share)
        signs = np.random.default_rng([seed, 1]).choice([-1, 1], (NOISE_PROBES, len(share)))
        nudges = signs / np.sqrt(1 - share)
        self.contrasts = nudges - (nudges @ share)[:, None]
        self.users = counts[1 : 1 + NOISE_PROBES] - 1

    def shifts(self, values: Array, group: Array) -> Array:
        """What each probe adds to each group's sum of `values`."""
        size, groups = self.shape[0] * self.shape[1], group.max() + 1
        cells = np.bincount(group * size + self.cell, values, groups * size)
        cells = cells.reshape(groups, *self.shape)
        days = self.scales * cells.sum(axis=1)
        noise = (self.users @ cells * self.contrasts).sum(axis=2)
        return NUDGE * np.hstack([days, np.zeros((groups, DAY_PROBES - self.shape[1])), noise])
