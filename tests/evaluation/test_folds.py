import numpy as np
import pytest

from benchmarks.coverage import simulate
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.folds import pool
from leafclick.evaluation.intervals import interval


@pytest.mark.parametrize("days_per_fold", [1, 3, 12])
@pytest.mark.parametrize("drift", [0, 1])
def test_pooled_folds_have_the_interval_of_all_their_days_together(days_per_fold, drift):
    y, users, day, p, q = simulate(np.random.default_rng(1), 3 * days_per_fold, drift, daily=600)

    def measure(rows):
        b = Bootstrap(y[rows], users[rows], 0.25, 400, 0, days=day[rows], aligned=True)
        return b.ne(p[rows]) - b.ne(q[rows]), b.rows.estimate

    whole = interval(measure(day >= 0)[0])
    pooled = interval(
        pool(*zip(*(measure(day // days_per_fold == k) for k in range(3)), strict=True))
    )
    assert pooled.estimate == pytest.approx(whole.estimate)
    assert pooled.high - pooled.low == pytest.approx(whole.high - whole.low, rel=0.08)
