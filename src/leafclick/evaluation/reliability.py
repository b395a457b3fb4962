"""Predicted against observed click rate, in bins of equal size."""

import numpy as np

from leafclick.evaluation.intervals import Z
from leafclick.schema import Array


def reliability(
    labels: Array, p: Array, bins: int = 10, weights: Array | None = None
) -> dict[str, Array]:
    """Each bin's mean prediction, and its click rate with Wilson's 95% interval.

    >>> reliability(np.array([0, 0, 1, 0]), np.array([0.1, 0.1, 0.5, 0.5]), 2)["observed"]
    array([0. , 0.5])
    """
    each = np.ones(len(p)) if weights is None else weights
    which = np.unique(np.searchsorted(_edges(p, each, bins), p), return_inverse=True)[1]
    rows = np.bincount(which, weights)
    rate = np.bincount(which, labels * each) / rows
    centre = (rate * rows + Z**2 / 2) / (rows + Z**2)
    half = Z * np.sqrt(rows * rate * (1 - rate) + Z**2 / 4) / (rows + Z**2)
    return {
        "predicted": np.bincount(which, p * each) / rows,
        "observed": rate,
        "low": np.clip(centre - half, 0, rate),
        "high": np.clip(centre + half, rate, 1),
        "rows": rows,
    }


def _edges(p: Array, weights: Array, bins: int) -> Array:
    """The quantiles that `p` would have with each row repeated as often as its weight says."""
    order = np.argsort(p)
    reached = np.cumsum(weights[order] / min(1, weights.min()))
    places = np.floor((reached[-1] - 1) * (np.arange(1, bins) / bins))
    return p[order[np.searchsorted(reached, places, "right")]]
