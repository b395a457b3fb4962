"""The area under the ROC curve, with ties counted as half."""

import numpy as np

from leafclick.schema import Array


def auc(labels: Array, scores: Array, weights: Array | float = 1.0) -> float:
    """The chance that a click outscores a non-click; NaN if the rows lack either.

    >>> auc(np.array([0, 0, 1, 1]), np.array([0.1, 0.4, 0.4, 0.8]))
    0.875
    """
    rank = np.unique(scores, return_inverse=True)[1]
    clicks = labels * np.float64(weights)
    return float(auc_of_counts(np.bincount(rank, clicks), np.bincount(rank, weights - clicks)))


def auc_of_counts(clicks: Array, others: Array) -> Array:
    """AUC from the counts of clicks and non-clicks at each score, lowest score first."""
    with np.errstate(invalid="ignore"):
        return (clicks * below(others)).sum(axis=-1) / (clicks.sum(axis=-1) * others.sum(axis=-1))


def below(counts: Array) -> Array:
    """For each score, the count at lower scores plus half of its own."""
    return np.cumsum(counts, axis=-1) - counts / 2
