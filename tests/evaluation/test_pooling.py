import numpy as np
import pytest
from scipy import stats

from leafclick.evaluation.intervals import Interval
from leafclick.evaluation.pooling import pool_logs, pool_runs


def intervals(estimates, errors):
    return [Interval(y, y - 1.96 * e, y + 1.96 * e) for y, e in zip(estimates, errors, strict=True)]


def test_logs_are_pooled_as_by_the_textbook_formulas():
    y, e = np.array([0.03, -0.01, 0.012, 0.05]), np.array([0.004, 0.01, 0.002, 0.03])
    w = 1 / e**2
    q = w @ (y - w @ y / w.sum()) ** 2
    tau2 = (q - 3) / (w.sum() - w @ w / w.sum())
    w = 1 / (e**2 + tau2)
    mean = w @ y / w.sum()
    margin = stats.t.ppf(0.975, 3) * np.sqrt(max(1, w @ (y - mean) ** 2 / 3) / w.sum())
    found = pool_logs(intervals(y, e))
    assert found.interval == pytest.approx((mean, mean - margin, mean + margin))
    by_statsmodels = (0.0152224, -0.0167272, 0.0471720)
    assert found.interval == pytest.approx(by_statsmodels, abs=1e-7)
    assert (found.tau, found.i_squared) == pytest.approx((np.sqrt(tau2), 1 - 3 / q))


def test_the_interval_covers_the_mean_effect_with_few_logs_that_disagree():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        errors = rng.uniform(0.3, 1, 4)
        _, low, high = pool_logs(intervals(rng.normal(0, np.hypot(1, errors)), errors)).interval
        covered += low <= 0 <= high
    assert 930 <= covered <= 995


def test_an_exact_estimate_does_not_silence_the_other_logs():
    assert pool_logs(intervals([0, 1], [0, 5])).interval.estimate == pytest.approx(0.5)


def test_seeds_add_their_spread_and_never_shrink_the_sampling_error():
    found = pool_runs(intervals([1, 3], [2, 2]))
    margin = 1.96 * np.sqrt(2**2 + np.var([1, 3], ddof=1) / 2)
    assert found == pytest.approx((2, 2 - margin, 2 + margin))
