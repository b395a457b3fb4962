"""One estimate from several runs: first within each log, then across the logs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from leafclick.evaluation.intervals import Interval, Z
from leafclick.schema import Array

LEAST_ERROR = 1e-9


class Pooled(NamedTuple):
    interval: Interval
    tau: float | None  # the standard deviation of the true effects between logs; None for one log
    i_squared: float | None  # the share of the estimates' variance that is not sampling error


def pool_runs(runs: Sequence[Interval]) -> Interval:
    """The mean of runs on one log.

    They share test rows, so more of them do not shrink the sampling error. The standard error of
    their mean is added to it.

    >>> pool_runs([Interval(2.0, 1.0, 4.0)] * 3)
    Interval(estimate=2.0, low=1.0, high=4.0)
    """
    estimate, low, high = np.mean(runs, axis=0).tolist()
    spread = np.var([run.estimate for run in runs], ddof=1) / len(runs) if runs[1:] else 0.0
    below, above = np.hypot([estimate - low, high - estimate], Z * np.sqrt(spread)).tolist()
    return Interval(estimate, estimate - below, estimate + above)


def pool_logs(logs: Sequence[Interval]) -> Pooled:
    """A random-effects meta-analysis, with DerSimonian and Laird's variance between logs.

    The interval is Hartung and Knapp's, never narrower than Student's. With few logs the usual
    normal interval is far too narrow, because that variance is barely known.
    """
    if len(logs) == 1:
        return Pooled(logs[0], None, None)
    estimates, lows, highs = np.transpose(logs)
    variances, freedom = _errors(highs - lows) ** 2, len(logs) - 1
    # Sums over pairs of logs equal the textbook's, and stay exact when one weight dwarfs the rest.
    pairs = np.triu(np.outer(1 / variances, 1 / variances), 1) / np.sum(1 / variances)
    q = np.sum(pairs * np.subtract.outer(estimates, estimates) ** 2)
    between = max(0.0, (q - freedom) / (2 * pairs.sum()))
    weights = 1 / (variances + between)
    mean = float(np.average(estimates, weights=weights))
    scale = max(1.0, weights @ (estimates - mean) ** 2 / freedom)
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(scale / weights.sum()))
    i_squared = float(1 - freedom / q) if q > freedom else 0.0
    return Pooled(Interval(mean, mean - margin, mean + margin), float(np.sqrt(between)), i_squared)


def _errors(widths: Array) -> Array:
    """An interval of no width would outweigh every other log, so it gets their median error."""
    errors = widths / (2 * Z)
    known = errors > LEAST_ERROR
    return np.where(known, errors, np.median(errors[known]) if known.any() else LEAST_ERROR)
