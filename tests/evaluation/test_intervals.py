import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.coverage import coverage, simulate
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import interval, on_other_days


@pytest.mark.slow
def test_with_three_drifting_days_only_the_interval_for_other_days_covers():
    found = coverage(days=3, drift=0.6, logs=150)
    assert found["users alone"].coverage < 0.75
    assert found["other days"].coverage >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("days", "drift", "widest"), [(2, 0.15, 2), (9, 0, 1.2)])
def test_counting_blocks_of_time_covers_and_costs_little_width(days, drift, widest):
    found = coverage(days, drift, logs=100)["these days"]
    assert found.coverage >= 0.9
    assert found.width < widest


def mean_of_periods(values, periods_a_day):
    """A mean over 100 users, who are all alike within each period."""
    period = np.repeat(np.arange(len(values)), 100)
    users = np.tile(np.arange(1, 101, dtype="u8"), len(values))
    bootstrap = Bootstrap(users % 2, users, 0.5, 100, 0, days=period / periods_a_day)
    return bootstrap.ratio(values[period], np.ones(len(period)))


def students(values):
    return pytest.approx(list(stats.ttest_1samp(values, 0).confidence_interval()), rel=1e-3)


@pytest.mark.parametrize(("days", "blocks_a_day"), [(1, 8), (2, 4), (7, 2), (9, 1)])
def test_when_only_time_matters_the_interval_is_students_over_the_blocks(days, blocks_a_day):
    values = np.random.default_rng(0).normal(5, 1, days * blocks_a_day)
    assert list(interval(mean_of_periods(values, blocks_a_day))[1:]) == students(values)


@pytest.mark.parametrize("days", [3, 7, 9])
def test_the_interval_for_other_days_is_students_over_the_days(days):
    daily = np.random.default_rng(0).normal(5, 1, days)
    assert list(on_other_days(mean_of_periods(np.repeat(daily, 6), 6))[1:]) == students(daily)


def test_a_cost_that_grows_hour_after_hour_for_two_days_is_not_called_chance():
    cost = mean_of_periods(np.linspace(0, 0.28, 48), periods_a_day=24)
    assert 0 < interval(cost).low < 0.14
    assert on_other_days(cost) is None


@pytest.mark.parametrize(
    ("hours", "days"), [([24, 24, 7], 2), ([7, 24], 1), ([3, 24, 24, 5], 2), ([24, 7, 24, 14], 4)]
)
def test_a_few_hours_at_either_end_are_no_day(hours, days):
    day = np.repeat(np.arange(len(hours)), np.array(hours) * 10)
    row = np.arange(len(day), dtype="u8")
    assert Bootstrap(row % 2, row + 1, 0.5, 100, 0, days=day).days == days


def test_the_interval_of_auc_for_other_days_follows_the_days_aucs():
    y, users, day, p, _ = simulate(np.random.default_rng(0), days=6, drift=2)
    _, low, high = on_other_days(Bootstrap(y, users, 0.25, 200, 0, days=day).auc(p))
    daily = [roc_auc_score(y[day // 1 == d], p[day // 1 == d]) for d in range(6)]
    expected = np.ptp(stats.ttest_1samp(daily, 0).confidence_interval())
    assert high - low == pytest.approx(expected, rel=0.25)


def test_fits_that_differ_by_seed_get_students_interval_over_the_seeds():
    bootstrap = Bootstrap(np.arange(100) % 2, np.zeros(100, "u8"), 0.5, 10_000, 0)
    estimates = [0.90, 0.93, 0.91, 0.95, 0.92]
    mean, *found = interval(bootstrap.across_seeds([e + 0 * bootstrap.rows for e in estimates]))
    assert mean == pytest.approx(0.922)
    expected = stats.ttest_1samp(estimates, 0).confidence_interval()
    assert found == pytest.approx(list(expected), abs=0.002)
