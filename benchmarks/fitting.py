"""Fitting linear layers, against scikit-learn and river."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from river.linear_model import AdPredictor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.timing import Race, cpu_seconds, extra_memory, race
from benchmarks.workloads import Workload
from leafclick import BatchLogistic, BayesianProbit, LeafEncoder, compute

C = 0.001
RIVER_ROWS = 1000


def batch(work: Workload) -> Race:
    """scikit-learn gets the loosest tolerance, in powers of ten, that reaches our objective."""
    ours = _ours(work.codes, work.y)
    target = _objective(ours, ours.coef_, work)
    for tolerance in 10.0 ** -np.arange(4, 12):
        peer = _usual(work.codes, work.y, tolerance)
        gap = _objective(peer, peer[-1].coef_, work) / target - 1
        if gap < 1e-6:
            break
    assert abs(gap) < 1e-6, gap
    sides = _ours, partial(_usual, tolerance=tolerance)
    memory = [extra_memory(side, work.codes, work.y) / 1e6 for side in sides]
    ours_seconds, peer_seconds = (cpu_seconds(partial(fit, work.codes, work.y)) for fit in sides)
    return Race.of([(ours_seconds, peer_seconds)], "{:,.0f} MB against {:,.0f} MB".format(*memory))


def whole(work: Workload) -> Race:
    """From a fitted booster to test predictions, with scikit-learn at its default tolerance."""

    def ours() -> np.ndarray:
        leaves = LeafEncoder.from_booster(work.booster).apply
        return _ours(leaves(work.x), work.y).predict_proba(leaves(work.test_x))

    def usual() -> np.ndarray:
        leaves = partial(work.booster.predict, pred_leaf=True, num_threads=compute.threads())
        return _usual(leaves(work.x), work.y).predict_proba(leaves(work.test_x))

    def agree(a: np.ndarray, b: np.ndarray) -> None:
        assert_allclose(np.abs(a - b).mean(), 0, atol=1e-3)

    return race(ours, usual, agree, rounds=1)


def bopr(work: Workload) -> Race:
    """river learns from the first rows only, so the comparison is per row."""
    rows = [dict.fromkeys(enumerate(row.tolist()), 1) for row in work.codes[:RIVER_ROWS]]

    def river() -> float:
        model = AdPredictor(beta=1, prior_probability=0.5, epsilon=0)
        for row, label in zip(rows[:-1], work.y, strict=False):
            model.learn_one(row, bool(label))
        return model.predict_proba_one(rows[-1])[True]

    def ours() -> float:
        return BayesianProbit().fit(work.codes, work.y).progressive_proba_[RIVER_ROWS - 1]

    return race(ours, river, partial(assert_allclose, rtol=1e-6)).per(len(work.y), RIVER_ROWS)


def _ours(codes: np.ndarray, y: np.ndarray) -> BatchLogistic:
    return BatchLogistic(C).fit(codes, y)


def _usual(codes: np.ndarray, y: np.ndarray, tolerance: float = 1e-4) -> Pipeline:
    regression = LogisticRegression(C=C, tol=tolerance, max_iter=10_000)
    return make_pipeline(OneHotEncoder(handle_unknown="ignore"), regression).fit(codes, y)


def _objective(model: BatchLogistic | Pipeline, weights: np.ndarray, work: Workload) -> float:
    loss = log_loss(work.y, model.predict_proba(work.codes), normalize=False)
    return C * loss + (weights**2).sum() / 2
