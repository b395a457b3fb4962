"""The days of the test rows, and the probes of a measurement's variation between them.

`intervals.py` says what a probe is. Days are taken as independent of each other.
"""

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


def probe_of_day(day: Array) -> Array:
    """For days numbered from zero. With more days than probes, consecutive days share one."""
    days = day.max() + 1
    return day * min(DAY_PROBES, days) // days


def probe_scales(share: Array) -> Array:
    """How hard to nudge each day, given each day's share of the impressions.

    The squared sensitivities to these nudges sum to a squared 95% margin. For a mean over days of
    one size, that is the margin of Student's t interval. There are two corrections for few days:

    - A day pulls the estimate toward itself, so it seems closer to the truth than it is. Dividing
      by the root of 1 - share undoes that. This is Bell and McCaffrey's bias-reduced
      linearization (2002), also called CR2, for the case of a mean.
    - Days of unequal size tell less than their number suggests, so the degrees of freedom come
      from Kish's effective sample size.
    """
    effective_days = 1 / (share @ share)
    critical_value = stdtrit(max(1, effective_days - 1), 0.975)
    return critical_value / np.sqrt(1 - share)


def padded(shifts: Array) -> Array:
    """The days' shifts, and zero for each probe with no day, so that all draws have one shape."""
    return np.pad(shifts, (0, DAY_PROBES - len(shifts)))


class DayProbes:
    """The nudges that make `Draws.day_probes` and `Draws.noise_probes`, for one set of rows.

    Parameters
    ----------
    days, weights, cluster : each row's day, its impressions, and its cluster of users.
    resampled : how often each bootstrap resample picked each cluster, as (resamples, clusters).
    """

    def __init__(
        self, days: Array, weights: Array, cluster: Array, resampled: Array, seed: int
    ) -> None:
        day = probe_of_day(np.unique(days, return_inverse=True)[1])
        self.day_weights = np.bincount(day, weights)
        share = self.day_weights / self.day_weights.sum()
        self._clusters, self._days = resampled.shape[1], len(share)
        self._cell = cluster * self._days + day  # each row's user-day
        self._day_nudges = probe_scales(share)

        # A noise probe nudges a user-day by the product of a random number for the user and one
        # for the day. The user's has mean 0 and variance 1: a bootstrap count, less one.
        self._user_noise = resampled[:NOISE_PROBES] - 1
        # The day's is a random sign, corrected as in `probe_scales`. These are centred, so that
        # a user who is alike on every day moves nothing, as such a user makes no day differ.
        signs = np.random.default_rng([seed, 1]).choice([-1, 1], (NOISE_PROBES, self._days))
        corrected = signs / np.sqrt(1 - share)
        self._day_noise = corrected - (corrected @ share)[:, None]

    def shifts(self, values: Array, group: Array) -> tuple[Array, Array]:
        """What the day probes, and the noise probes, add to the sum of `values` in each group.

        Each is an array of (groups, probes).
        """
        cells, groups = self._clusters * self._days, group.max() + 1
        sums = np.bincount(group * cells + self._cell, values, groups * cells)
        sums = sums.reshape(groups, self._clusters, self._days)
        by_day = np.array([padded(row) for row in self._day_nudges * sums.sum(axis=1)])
        by_noise = (self._user_noise @ sums * self._day_noise).sum(axis=2)
        return NUDGE * by_day, NUDGE * by_noise
