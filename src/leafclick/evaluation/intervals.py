"""95% intervals for a measurement on the test rows, such as an NE or a gain over another model.

The measurement is uncertain in two ways: other users might have come, and other days might have
gone differently. So it is computed under many weightings of the rows, and those values are its
`Draws`. Every model meets the same weightings, so `interval(ne_of_a - ne_of_b)` is paired.

The method is two-way clustering, by user and by day (Cameron, Gelbach and Miller, "Robust
Inference with Multiway Clustering", 2011). Its variance is

    that between users  +  that between days  -  that between user-days,

where the last part is subtracted because each of the first two includes it. Here the first part
comes from a bootstrap (`bootstrap.py`) and the others from *probes* (`days.py`). A probe is a
derivative by finite difference: it changes some rows' weights by a tiny amount, in proportion to
`NUDGE`, and the measurement's shift over `NUDGE` is its sensitivity to those rows. Arithmetic on
probed values thus carries the derivatives along, and no metric needs a formula for its variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leafclick.schema import Array

DAY_PROBES = 32  # with more test days than this, consecutive days share a probe
NOISE_PROBES = 100
NUDGE = 1e-4  # small enough that any smooth measurement responds linearly
Z = 1.96  # the normal distribution's critical value for 95%
ROUNDING = 1e-18  # a squared margin below this is floating-point error


@dataclass(frozen=True, eq=False)
class Draws(NDArrayOperatorsMixin):
    """One measurement's values under each weighting of the test rows.

    Operators and NumPy's elementwise functions apply to every value, weighting by weighting:

    >>> ne = Draws.without_days(0.9, resamples=np.array([0.8, 1.0]))
    >>> (100 * ne).resamples
    array([ 80., 100.])
    """

    estimate: float  # on the rows as they are
    resamples: Array  # on each bootstrap resample of the users
    # Probe d raises the weight of test day d. The size of that nudge includes Student's critical
    # value, so the squared sensitivities sum to the squared 95% margin between days. A probe with
    # no day, and every probe where days are not counted, equals the estimate.
    day_probes: Array
    # Each of these nudges the user-days by random amounts: a user's count in one resample, less
    # one, times a sign for the day. Their mean squared sensitivity is the variance between
    # user-days: how much days would differ through sampling noise alone.
    noise_probes: Array

    @classmethod
    def without_days(cls, estimate: float, resamples: Array) -> "Draws":
        """A measurement that no probe moves, so that its interval comes from `resamples` alone."""
        day_probes, noise_probes = np.full(DAY_PROBES, estimate), np.full(NOISE_PROBES, estimate)
        return cls(estimate, resamples, day_probes, noise_probes)

    @classmethod
    def exact(cls, value: float) -> "Draws":
        """A number with no uncertainty. Its one resample broadcasts against any number of them."""
        return cls.without_days(value, np.array([value]))

    @property
    def is_exact(self) -> bool:
        return len(self.resamples) == 1

    def map(self, function: Callable[[Any], Any]) -> "Draws":
        """Apply an elementwise function of your own."""
        return Draws(
            estimate=np.float64(function(self.estimate)),
            resamples=function(self.resamples),
            day_probes=function(self.day_probes),
            noise_probes=function(self.noise_probes),
        )

    def clip(self, low: float, high: float) -> "Draws":
        return self.map(lambda values: np.clip(values, low, high))

    def __array_ufunc__(self, function: Callable[..., Any], method: str, *operands: Any) -> Any:
        """NumPy's hook for elementwise functions, which the mixin's operators call too."""
        if method != "__call__":
            return NotImplemented

        def applied_to(field: str) -> Any:
            return function(*(getattr(x, field) if isinstance(x, Draws) else x for x in operands))

        return Draws(
            estimate=applied_to("estimate"),
            resamples=applied_to("resamples"),
            day_probes=applied_to("day_probes"),
            noise_probes=applied_to("noise_probes"),
        )


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def clipped(self, low: float = 0.0, high: float = np.inf) -> "Interval":
        """The part of the interval that the measurement can reach."""
        return Interval(self.estimate, max(self.low, low), min(self.high, high))


def interval(draws: Draws) -> Interval:
    """The bootstrap's percentile interval, widened if days differ by more than sampling noise.

    Margins, the distances from the estimate to each end, add in squares as standard errors do.
    """
    estimate = float(draws.estimate)
    if draws.is_exact or not np.isfinite(estimate):
        return Interval(estimate, estimate, estimate)
    low, high = _percentile_bounds(draws)
    from_days = _squared_margin_from_days(draws)
    if from_days > ROUNDING:  # it can be negative by chance, and then narrows nothing
        low = estimate - np.sqrt((estimate - low) ** 2 + from_days)
        high = estimate + np.sqrt((high - estimate) ** 2 + from_days)
    return Interval(estimate, float(low), float(high))


def _percentile_bounds(draws: Draws) -> tuple[float, float]:
    """The middle 95% of the resamples, stretched if need be to hold the estimate.

    The rows as they are count as one more resample. One on which the measurement is undefined,
    as calibration is without clicks, is left out.
    """
    values = np.append(draws.resamples, draws.estimate)
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return min(low, draws.estimate), max(high, draws.estimate)


def _squared_margin_from_days(draws: Draws) -> float:
    """The squared margin between days, less its sampling noise, which the bootstrap has counted."""
    # The day probes have their critical value built in, and the noise probes do not.
    between_days = np.sum(sensitivities(draws.day_probes, draws.estimate) ** 2)
    noise = Z**2 * np.mean(sensitivities(draws.noise_probes, draws.estimate) ** 2)
    return float(between_days - noise)


def sensitivities(probes: Array, estimate: float) -> Array:
    """How far each probe moved the measurement, per unit of its nudge."""
    return (probes - estimate) / NUDGE


def gain(ne: Draws, against: Draws) -> Draws:
    """How much lower `ne` is, as a share of `against`."""
    return 1 - ne / against
