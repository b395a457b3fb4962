"""Predicted against observed click rate, in bins of equal size."""

import numpy as np

from leafclick.schema import Array

Z = 1.96


def reliability(labels: Array, p: Array, bins: int = 10) -> dict[str, Array]:
    """Each bin's mean prediction, and its click rate with Wilson's 95% interval.

    >>> reliability(np.array([0, 0, 1, 0]), np.array([0.1, 0.1, 0.5, 0.5]), 2)["observed"]
    array([0. , 0.5])
    """
    edges = np.quantile(p, np.arange(1, bins) / bins)
    _, which, rows = np.unique(np.searchsorted(edges, p), return_inverse=True, return_counts=True)
    rate = np.bincount(which, labels) / rows
    centre = (rate * rows + Z**2 / 2) / (rows + Z**2)
    half = Z * np.sqrt(rows * rate * (1 - rate) + Z**2 / 4) / (rows + Z**2)
    return {
        "predicted": np.bincount(which, p) / rows,
        "observed": rate,
        "low": np.clip(centre - half, 0, rate),
        "high": np.clip(centre + half, rate, 1),
        "rows": rows,
    }
