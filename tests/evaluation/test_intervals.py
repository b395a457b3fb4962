import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.coverage import coverage, simulate
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import interval


@pytest.mark.slow
def test_with_three_drifting_days_only_the_interval_that_counts_days_covers():
    alone, both, _ = coverage(days=3, drift=0.6, logs=150)
    assert alone < 0.75
    assert both >= 0.9


@pytest.mark.slow
def test_without_drift_counting_days_costs_little_width():
    _, both, width = coverage(days=9, drift=0, logs=60)
    assert both >= 0.9
    assert width < 1.2


@pytest.mark.parametrize("days", [2, 3, 7])
def test_when_only_days_differ_the_interval_is_students_over_the_days(days):
    daily = np.random.default_rng(0).normal(5, 1, days)
    day, users = np.repeat(np.arange(days), 100), np.tile(np.arange(1, 101, dtype="u8"), days)
    bootstrap = Bootstrap(users % 2, users, 0.5, 100, 0, days=day)
    _, *found = interval(bootstrap.ratio(daily[day], np.ones(len(day))))
    expected = stats.ttest_1samp(daily, 0).confidence_interval()
    assert found == pytest.approx(list(expected), rel=1e-3)


def test_the_interval_of_auc_follows_the_days_aucs():
    y, users, day, p, _ = simulate(np.random.default_rng(0), days=6, drift=2)
    _, low, high = interval(Bootstrap(y, users, 0.25, 200, 0, days=day).auc(p))
    daily = [roc_auc_score(y[day == d], p[day == d]) for d in range(6)]
    expected = np.ptp(stats.ttest_1samp(daily, 0).confidence_interval())
    assert high - low == pytest.approx(expected, rel=0.25)


def test_one_day_leaves_the_interval_of_the_users():
    y, users, day, p, _ = simulate(np.random.default_rng(0), days=1, drift=0)
    alone, both = (interval(Bootstrap(y, users, 0.25, 100, 0, days=d).ne(p)) for d in (None, day))
    assert alone == both


def test_fits_that_differ_by_seed_get_students_interval_over_the_seeds():
    bootstrap = Bootstrap(np.arange(100) % 2, np.zeros(100, "u8"), 0.5, 10_000, 0)
    estimates = [0.90, 0.93, 0.91, 0.95, 0.92]
    mean, *found = interval(bootstrap.across_seeds([e + 0 * bootstrap.rows for e in estimates]))
    assert mean == pytest.approx(0.922)
    expected = stats.ttest_1samp(estimates, 0).confidence_interval()
    assert found == pytest.approx(list(expected), abs=0.002)
