"""The report's predictions are those that a user gets from the saved model, by public calls."""

import numpy as np
import pandas as pd
import pytest
from projects import configure, contents, edit, read, run_until, use_log

from leafclick import load_model
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.logs.simulators import news

QUICK = {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.001, 0.03]}
QUICK |= {"best.recipes": ["averaged"], "trees.max_trees": 15}
LAG = pd.Timedelta("25m")


def ad_log(rows=2500, days=14):
    simulation = load_preset("simulated").simulate | {"rows": rows, "days": days, "click_rate": 0.2}
    log = pd.concat(rows for rows, _ in simulate_days(Simulation(**simulation), 0))
    return log.reset_index(drop=True)


def finished(folder, log, refresh, preset="simulated", **declared):
    configure(folder, QUICK | {"serving.refresh": refresh})
    dataset = folder / "conf/datasets/simulated.yaml"
    dataset.write_text((folder / f"conf/datasets/{preset}.yaml").read_text())
    use_log(folder, log)
    edit(dataset, {"lag": "25m"} | declared)
    run_until(folder, "evaluate")
    test = log[read(folder / "reports/split.json")["test_start"] :]
    return test, pd.read_parquet(folder / "artifacts/predictions.parquet")["best"]


def served(model, rows, refresh):
    """Score, and at each refresh update with the rows whose labels have arrived."""
    if refresh == "never":
        return model.predict_proba(rows)[:, 1]
    moments = rows["time"] if refresh == "0s" else rows["time"].dt.floor(refresh)
    p, waiting = [], rows
    for moment, period in rows.groupby(moments):
        due = waiting["time"] < moment - LAG
        model, waiting = model.update(waiting[due]), waiting[~due]
        p.extend(model.predict_proba(period.drop(columns="click"))[:, 1])
    return p


@pytest.mark.parametrize(("refresh", "days"), [("0s", 14), ("1h", 14), ("never", 14), ("6h", 3)])
@pytest.mark.slow
def test_replaying_the_backtest_gives_the_reports_predictions(tmp_path, refresh, days):
    """Three days are split by rows, so the test rows start between two refreshes."""
    test, expected = finished(tmp_path, ad_log(days=days), refresh)
    test = test[:150] if refresh == "0s" else test
    p = served(load_model(tmp_path / "artifacts/backtest"), test, refresh)
    np.testing.assert_allclose(p, expected[: len(test)], atol=1e-9)


@pytest.mark.slow
def test_slates_replay_too_and_are_ranked_without_a_position(tmp_path):
    simulation = news.NewsSimulation(**load_preset("simulated_news").simulate | {"rows": 6000})
    site = news.NewsSite(simulation, seed=0)
    log = pd.concat((rows for rows, _ in site.log_days()), ignore_index=True)
    site.articles.to_parquet(tmp_path / "articles.parquet")
    sides = [{"file": str(tmp_path / "articles.parquet"), "key": "article_id"}]
    test, expected = finished(tmp_path, log, "1h", "simulated_news", side_tables=sides)
    model = load_model(tmp_path / "artifacts/backtest")
    np.testing.assert_allclose(served(model, test, "1h"), expected, atol=1e-9)

    unplaced = test.drop(columns="position")
    together = model.predict_proba(unplaced)
    first = test.assign(position=log["position"].min())
    np.testing.assert_array_equal(together, model.predict_proba(first))
    slate = (test[model.dataset.slate] == test[model.dataset.slate].iloc[100]).to_numpy()
    np.testing.assert_allclose(model.predict_proba(unplaced[slate][::-1])[::-1], together[slate])


@pytest.mark.parametrize("lag", [0, 30])
@pytest.mark.slow
def test_a_log_without_timestamps_replays_by_row_count(tmp_path, lag):
    test, expected = finished(tmp_path, ad_log(), "100s", time=None, lag=f"{lag}s")
    model, p, waiting = load_model(tmp_path / "artifacts/backtest"), [], test
    for k, period in test.groupby(test.index // 100):
        due = waiting.index < 100 * k - lag
        model, waiting = model.update(waiting[due]), waiting[~due]
        p.extend(model.predict_proba(period)[:, 1])
    np.testing.assert_allclose(p, expected, atol=1e-9)


@pytest.mark.slow
def test_test_rows_that_repeat_earlier_ones_at_one_timestamp_are_new_to_the_backtest(tmp_path):
    log = pd.concat([ad_log(300)] * 4, ignore_index=True).assign(time=pd.Timestamp(0, tz="UTC"))
    test, _ = finished(tmp_path, log, "1h")
    updated = load_model(tmp_path / "artifacts/backtest").update(test)
    assert updated.featurizer.history.click_rate == pytest.approx(log["click"].mean(), abs=1e-3)
    with pytest.raises(ValueError, match="has seen"):
        updated.update(test)


@pytest.fixture
def model(deployed):
    return load_model(deployed[0] / "artifacts/model")


def test_the_shipped_model_knows_every_row(deployed, model):
    folder, log, _ = deployed
    assert model.as_of > log["time"].max() > load_model(folder / "artifacts/backtest").as_of
    assert model.predictor.leaf_counts[: model.predictor.forest.widths[0], 0].sum() == len(log)
    recurring = log["ad_id"].value_counts().loc[lambda counts: counts > 1].index
    [ads] = [v for v in model.featurizer.vocabularies if list(v.columns) == ["ad_id"]]
    assert set(ads.values[0]) == set(map(str, recurring))


def test_many_small_updates_equal_one_large_one_and_leave_the_old_model(deployed, model, tmp_path):
    later, often = deployed[2], model
    before = model.predict_proba(later)
    for start in range(0, len(later), 173):
        often.update(later[start : start + 173]).save(tmp_path / "often")
        often = load_model(tmp_path / "often")
    model.update(later.sample(frac=1, random_state=0).sort_index()).save(tmp_path / "once")
    assert contents(tmp_path / "often") == contents(tmp_path / "once")
    np.testing.assert_array_equal(model.predict_proba(later), before)


def test_an_id_first_seen_in_an_update_gets_a_history_of_its_own(deployed, model):
    rows = deployed[2][:60].assign(ad_id=["liked", "ignored"] * 30, click=[1, 0] * 30)
    probes = deployed[2].iloc[[70] * 3].assign(ad_id=["liked", "unknown", "ignored"])
    assert np.ptp(model.predict_proba(probes)[:, 1]) == 0
    assert (np.diff(model.update(rows).predict_proba(probes)[:, 1]) < 0).all()


def test_seen_rows_are_refused_or_counted(deployed, model):
    later = deployed[2]
    updated = model.update(later[:100])
    with pytest.raises(ValueError, match="skip_seen"):
        updated.update(later[99:200])
    with pytest.warns(UserWarning, match="Left out 40 of 140"):
        caught_up = updated.update(later[60:200], skip_seen=True)
    whole = model.update(later[:200])
    np.testing.assert_array_equal(*(m.predict_proba(later[200:]) for m in (caught_up, whole)))


def test_an_old_row_keeps_its_own_hour(deployed, model):
    rows = deployed[1][::1000]
    with pytest.warns(UserWarning, match="older"):
        matrix = model.features(rows)
    hour = [feature.name for feature in model.featurizer.features].index("hour of day")
    assert matrix[:, hour].tolist() == rows["time"].dt.hour.tolist()


def test_saving_never_replaces_a_folder_that_is_no_model(model, tmp_path):
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(ValueError, match="is not a model"):
        model.save(tmp_path)
    assert (tmp_path / "notes").read_text() == "keep"


def test_a_well_known_column_that_is_all_new_gets_a_warning(deployed, model):
    later = deployed[2][:50]
    with pytest.warns(UserWarning, match="Nearly all values of 'device'"):
        model.predict_proba(later.assign(device=later["device"].str.upper()))
