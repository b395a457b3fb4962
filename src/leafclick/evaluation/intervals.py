"""95% intervals from *draws*: a measurement's values under many weightings of the test rows.

Every model meets the same weightings, so arithmetic on draws gives paired intervals. In order:

    estimate      the rows as they are
    resamples     a bootstrap of the users
    day probes    one day's weight nudged; the shifts give Student's interval over the days
    noise probes  users' weights nudged apart from day to day; the shifts give the part of
                  that interval which is sampling noise, and so is in the bootstrap already

This is two-way clustering by user and by day. Where days are not counted, probes shift nothing.
"""

from typing import NamedTuple

import numpy as np

from leafclick.schema import Array

Draws = Array
DAY_PROBES = 32
NOISE_PROBES = 100
PROBES = DAY_PROBES + NOISE_PROBES
NUDGE = 1e-4  # small enough that any smooth measurement responds linearly
Z = 1.96


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def clipped(self, low: float = 0.0, high: float = np.inf) -> "Interval":
        """The part of the interval that the measurement can reach."""
        return Interval(self.estimate, max(self.low, low), min(self.high, high))


def interval(draws: Draws) -> Interval:
    """The bootstrap's percentile interval, widened by whatever more the days vary."""
    estimate, resamples = float(draws[0]), draws[:-PROBES]
    if not np.isfinite(estimate) or len(draws) == 1:
        return Interval(estimate, estimate, estimate)
    low, high = np.quantile(resamples[np.isfinite(resamples)], [0.025, 0.975])
    low, high = min(low, estimate), max(high, estimate)
    shifts = ((draws[-PROBES:] - estimate) / NUDGE) ** 2
    if (excess := shifts[:DAY_PROBES].sum() - Z**2 * shifts[DAY_PROBES:].mean()) > 1e-18:
        low = estimate - np.sqrt((estimate - low) ** 2 + excess)
        high = estimate + np.sqrt((high - estimate) ** 2 + excess)
    return Interval(estimate, float(low), float(high))


def as_draws(estimate: float, resamples: Array) -> Draws:
    """Draws of a measurement that has resamples of its own, and no days."""
    return np.r_[estimate, resamples, np.full(PROBES, estimate)]


def gain(ne: Draws, against: Draws) -> Draws:
    """How much lower `ne` is, as a share of `against`."""
    return 1 - ne / against
