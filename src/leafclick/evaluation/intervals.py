"""95% intervals for a measurement on the test rows, such as an NE or a gain over another model.

The measurement is uncertain in two ways: other users might have come, and it may hold in some
hours and not in others. So it is computed under many weightings of the rows, and those values are
its `Draws`. Every model meets the same weightings, so `interval(ne_of_a - ne_of_b)` is paired.

The method is two-way clustering, by user and by block of time (Cameron, Gelbach and Miller, "Robust
Inference with Multiway Clustering", 2011). Its variance is

    that between users  +  that between blocks  -  that between user-blocks,

where the last part is subtracted because each of the first two includes it. Here the first part
comes from a bootstrap (`bootstrap.py`) and the others from *probes* (`probes.py`). A probe is a
derivative by finite difference: it changes some rows' weights by a tiny amount, in proportion to
`NUDGE`, and the measurement's shift over `NUDGE` is its sensitivity to those rows. Arithmetic on
probed values thus carries the derivatives along, and no metric needs a formula for its variance.

`interval` says what happened on the test days. `on_other_days` says what to expect on average on
days like them, which only whole days can tell.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import stdtrit

from leafclick.schema import Array

ENOUGH_BLOCKS = 8  # Student's critical value is then 2.4, against 12.7 for two
FEWEST_BLOCKS = 4  # fewer, as in a short log of daily totals, say too little to be counted
FEWEST_DAYS = 3  # to say anything of other days
NOISE_PROBES = 100
NUDGE = 1e-4  # small enough that any smooth measurement responds linearly
Z = 1.96  # the normal distribution's critical value for 95%
ROUNDING = 1e-18  # a squared margin below this is floating-point error


def blocks_per_day(days: int) -> int:
    """Days are halved until there are enough blocks.

    >>> [blocks_per_day(days) for days in (1, 2, 3, 4, 7, 8)]
    [8, 4, 4, 2, 2, 1]
    """
    parts = 1
    while days * parts < ENOUGH_BLOCKS:
        parts *= 2
    return parts


class Blocks(NamedTuple):
    """The blocks of time that the test rows are cut into; see `days.py`."""

    impressions: Array
    starts: Array  # in days: 1.25 is a quarter of the way through the second

    @property
    def days(self) -> int:
        return int(self.starts[-1]) + 1

    def merged(self, per_day: int) -> Array:
        """The period that each block is part of, if a day has this many."""
        return np.unique(np.floor(self.starts * per_day), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Draws(NDArrayOperatorsMixin):
    """One measurement's values under each weighting of the test rows.

    Operators and NumPy's elementwise functions apply to every value, weighting by weighting:

    >>> ne = Draws.without_blocks(0.9, resamples=np.array([0.8, 1.0]))
    >>> (100 * ne).resamples
    array([ 80., 100.])
    """

    estimate: float  # on the rows as they are
    resamples: Array  # on each bootstrap resample of the users
    block_probes: Array  # probe b raises the weight of block b
    # Each of these nudges the user-blocks by random amounts. Their mean squared sensitivity is the
    # variance between user-blocks: how much blocks would differ through sampling noise alone.
    noise_probes: Array
    blocks: Blocks | None

    @classmethod
    def without_blocks(cls, estimate: float, resamples: Array) -> "Draws":
        """A measurement that no probe moves, so that its interval comes from `resamples` alone."""
        unmoved = np.array([estimate])  # which broadcasts against any number of probes
        return cls(estimate, resamples, unmoved, unmoved, blocks=None)

    @classmethod
    def exact(cls, value: float) -> "Draws":
        """A number with no uncertainty. Its one resample broadcasts against any number of them."""
        return cls.without_blocks(value, np.array([value]))

    @property
    def is_exact(self) -> bool:
        return len(self.resamples) == 1

    def sensitivities(self, probes: Array) -> Array:
        """How far each of these probes moved the measurement, per unit of its nudge."""
        return (probes - self.estimate) / NUDGE

    def map(self, function: Callable[[Any], Any]) -> "Draws":
        """Apply an elementwise function of your own."""
        return Draws(
            estimate=np.float64(function(self.estimate)),
            resamples=function(self.resamples),
            block_probes=function(self.block_probes),
            noise_probes=function(self.noise_probes),
            blocks=self.blocks,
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
            block_probes=applied_to("block_probes"),
            noise_probes=applied_to("noise_probes"),
            blocks=next((x.blocks for x in operands if isinstance(x, Draws) and x.blocks), None),
        )


class Interval(NamedTuple):
    """The bounds are NaN where there are too few clicks to give any."""

    estimate: float
    low: float
    high: float

    def clipped(self, low: float = 0.0, high: float = np.inf) -> "Interval":
        """The part of the interval that the measurement can reach."""
        return Interval(self.estimate, max(self.low, low), min(self.high, high))

    def text(self, style: str = ".2%") -> str:
        """The estimate, and its bounds if it has any.

        >>> Interval(0.01, -0.002, 0.25).text(), Interval(0.7, np.nan, np.nan).text(".2f")
        ('1.00% (-0.20% to 25.00%)', '0.70')
        """
        estimate, low, high = (format(value, style) for value in self)
        return f"{estimate} ({low} to {high})" if self.low < self.high else estimate

    def absolute(self) -> "Interval":
        """The interval of the measurement's size, whatever its sign.

        >>> Interval(-0.01, -0.03, 0.02).absolute()
        Interval(estimate=0.01, low=0.0, high=0.03)
        """
        nearer, farther = sorted((abs(self.low), abs(self.high)))
        return Interval(abs(self.estimate), 0.0 if self.low < 0 < self.high else nearer, farther)


def interval(draws: Draws) -> Interval:
    """The bootstrap's percentile interval, widened if blocks differ by more than sampling noise."""
    blocks = draws.blocks
    if blocks is None:
        return _widened(draws, 0.0)
    periods = blocks.merged(blocks_per_day(blocks.days))  # pooled folds have more than they need
    if periods.max() + 1 < FEWEST_BLOCKS:
        return _widened(draws, 0.0)
    return _widened(draws, _squared_margin(draws, blocks, periods))


def on_other_days(draws: Draws) -> Interval | None:
    """`interval`, widened if whole days differ more than their blocks. None with too few days."""
    blocks = draws.blocks
    if blocks is None or blocks.days < FEWEST_DAYS:
        return None
    by_day = _widened(draws, _squared_margin(draws, blocks, blocks.merged(per_day=1)))
    return max(by_day, interval(draws), key=lambda found: found.high - found.low)


def _widened(draws: Draws, squared_margin: float) -> Interval:
    """Margins, the distances from the estimate to each end, add in squares as errors do."""
    estimate = float(draws.estimate)
    if draws.is_exact:
        return Interval(estimate, estimate, estimate)
    if not (np.isfinite(estimate) and np.isfinite(draws.resamples).any()):
        return Interval(estimate, np.nan, np.nan)
    low, high = _percentile_bounds(draws)
    if squared_margin > ROUNDING:  # it can be negative by chance, and then narrows nothing
        low = estimate - np.sqrt((estimate - low) ** 2 + squared_margin)
        high = estimate + np.sqrt((high - estimate) ** 2 + squared_margin)
    return Interval(estimate, float(low), float(high))


def _percentile_bounds(draws: Draws) -> tuple[float, float]:
    """The middle 95% of the resamples, stretched if need be to hold the estimate.

    The rows as they are count as one more resample. One on which the measurement is undefined,
    as calibration is without clicks, is left out.
    """
    values = np.append(draws.resamples, draws.estimate)
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return min(low, draws.estimate), max(high, draws.estimate)


def _squared_margin(draws: Draws, blocks: Blocks, period_of_block: Array) -> float:
    """The squared 95% margin between periods, less its sampling noise, which the bootstrap counts.

    For a mean over periods of one size, it starts from the margin of Student's t interval. There
    are two corrections for few periods:

    - A period pulls the estimate toward itself, so it seems closer to the truth than it is.
      Dividing by 1 - share undoes that. This is Bell and McCaffrey's bias-reduced linearization
      (2002), also called CR2, for the case of a mean.
    - Periods of unequal size tell less than their number suggests, so the degrees of freedom come
      from Kish's effective sample size.
    """
    share = np.bincount(period_of_block, blocks.impressions) / blocks.impressions.sum()
    with np.errstate(invalid="ignore"):  # an undefined estimate gets no interval anyway
        sensitivity = np.bincount(period_of_block, draws.sensitivities(draws.block_probes))
        noise = np.mean(draws.sensitivities(draws.noise_probes) ** 2)
    critical_value = stdtrit(max(1, 1 / (share @ share) - 1), 0.975)
    return float(critical_value**2 * np.sum(sensitivity**2 / (1 - share)) - Z**2 * noise)


def gain(ne: Draws, against: Draws) -> Draws:
    """How much lower `ne` is, as a share of `against`."""
    return 1 - ne / against
