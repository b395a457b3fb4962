"""The verdicts, on simulated logs whose answer is known."""

import pytest
from projects import configure, run_study, run_until

pytestmark = pytest.mark.slow

SIZE = {"rows": 140_000, "click_rate": 0.1}
QUICK = {"trees.tuning": [], "study.names": []}


@pytest.mark.parametrize(("drift", "replicates"), [(0, False), (0.5, True)])
def test_freshness_replicates_only_under_drift(tmp_path, drift, replicates):
    run_until(configure(tmp_path, QUICK, drift=drift, **SIZE), "train_gbdt")
    table, verdicts = run_study(tmp_path, "freshness")
    verdict = verdicts["fresh_beats_stale"]["verdict"]
    assert verdict != "not_applicable" and (verdict == "replicated") == replicates
    ne = table[table["metric"] == "ne"].set_index(["series", "variant"])["value"]
    assert not replicates or ne["stale trees, online layer", 6] < ne["hybrid", 6]


@pytest.mark.parametrize(("effect", "wins"), [(0, False), (1.5, True)])
def test_history_wins_only_when_users_and_ads_differ(tmp_path, effect, wins):
    world = {"user_effect": effect, "ad_effect": effect, "rows": 60_000}
    five_test_days = QUICK | {"split.test": 0.36}  # three leave the interval too wide to decide
    run_until(configure(tmp_path, five_test_days, **world), "train_gbdt")
    _, verdicts = run_study(tmp_path, "feature_groups", delays=[0])
    assert (verdicts["historical_beats_contextual"]["low"] > 0) == wins
