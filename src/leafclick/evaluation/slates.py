"""How well scores order the rows that were shown together.

Tied rows count as the mean over all their orders, so the order of the log earns nothing.
"""

import numpy as np
from scipy.special import gammaln

from leafclick.schema import Array

NDCG_DEPTH = 10


def starts_of(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])


def slate_metrics(labels: Array, scores: Array, starts: Array) -> dict[str, Array]:
    """Each slate's AUC, reciprocal rank and NDCG; NaN where it lacks the clicks to have one.

    >>> slate_metrics(np.array([0, 1, 0]), np.array([0.3, 0.2, 0.1]), np.array([0]))["mrr"]
    array([0.5])
    """
    sizes = np.diff(starts, append=len(labels))
    slate = np.repeat(np.arange(len(starts)), sizes)
    rank = np.arange(len(labels)) - starts[slate]  # from zero, once each slate is sorted
    order = np.lexsort((-scores, slate))
    y, scores = labels[order].astype(np.float64), scores[order]
    tie = np.cumsum((rank == 0) | np.r_[True, scores[1:] != scores[:-1]]) - 1
    expected = (np.bincount(tie, y) / np.bincount(tie))[tie]
    clicks = np.bincount(slate, y)
    # The Mann-Whitney statistic: the rows that the clicks outrank, less the clicks among those.
    outranked = np.bincount(slate, expected * (sizes[slate] - rank - 0.5)) - clicks**2 / 2
    pairs = clicks * (sizes - clicks)
    discount = (rank < NDCG_DEPTH) / np.log2(rank + 2)
    ideal = np.bincount(slate, y[np.lexsort((-y, slate))] * discount)
    reciprocal = np.bincount(slate, _first_click(y > 0, tie, starts[slate]) / (rank + 1))
    return {
        "slate_auc": outranked / np.where(pairs > 0, pairs, np.nan),
        "mrr": np.where(clicks > 0, reciprocal, np.nan),
        "ndcg_at_10": np.bincount(slate, expected * discount) / np.where(ideal > 0, ideal, np.nan),
    }


def _first_click(clicked: Array, tie: Array, slate_start: Array) -> Array:
    """The chance that each place holds its slate's first click, when ties are shuffled."""
    tie_start, before = starts_of(tie)[tie], np.cumsum(clicked) - clicked
    rows, clicks = np.bincount(tie)[tie], np.bincount(tie, clicked)[tie]
    after = rows - 1 - (np.arange(len(tie)) - tie_start)
    can = (before[tie_start] == before[slate_start]) & (clicks > 0) & (after >= clicks - 1)
    chance = np.zeros(len(tie))
    chance[can] = np.exp(
        _log_choose(after[can], clicks[can] - 1) - _log_choose(rows[can], clicks[can])
    )
    return chance


def _log_choose(n: Array, k: Array) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
