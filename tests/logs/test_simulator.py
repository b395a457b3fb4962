import hashlib

import numpy as np
import pandas as pd
import pytest
import yaml
from projects import PLAIN_NEWS, configure, edit, run_stages
from scipy.special import logit

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days, write_log, write_preset
from leafclick.logs.simulators import news

DEFAULT = load_preset("simulated").simulate
EFFECTS = [name for name in DEFAULT if name.endswith("_effect")] + [
    "interactions",
    "fatigue",
    "drift",
]


def simulate(**changes):
    days = simulate_days(Simulation(**DEFAULT | changes), seed=0)
    return pd.concat(log.join(truth["p_click"]) for log, truth in days).reset_index(drop=True)


def test_the_default_log_is_believable():
    log = simulate()
    assert len(log) >= 500_000 and log["request_id"].is_unique
    assert log["time"].is_monotonic_increasing and log["time"].dt.day.nunique() == 14
    assert 0.02 < log["click"].mean() < 0.03
    assert log["click"].mean() == pytest.approx(log["p_click"].mean(), rel=0.03)
    for entity in ("user_id", "ad_id"):
        shares = log[entity].value_counts(normalize=True)
        assert shares[: len(shares) // 10].sum() > 0.4
    first, last = (set(log["ad_id"][part]) for part in (slice(40_000), slice(-40_000, None)))
    assert len(first & last) < 0.6 * len(last)


@pytest.mark.parametrize("effect", [None, *EFFECTS])
def test_each_effect_moves_the_truth_and_nothing_else_does(effect):
    off = {name: 0 for name in EFFECTS if name != effect}
    assert (np.ptp(simulate(rows=3000, **off)["p_click"]) > 1e-9) == (effect is not None)


def test_the_streams_tell_the_same_story_as_the_log(tmp_path):
    write_log(tmp_path, Simulation(**DEFAULT | {"rows": 5000, "click_delay": 5000}), 1, events=True)
    log = pd.read_parquet(tmp_path / "log.parquet")
    shown, clicks = (
        pd.read_json(tmp_path / f"{name}.jsonl", lines=True, dtype=False).set_index("request_id")
        for name in ("impressions", "clicks")
    )
    assert "p_click" not in log and "click" not in shown
    assert shown.index.tolist() == log["request_id"].tolist()
    assert sorted(clicks.index) == sorted(log["request_id"][log["click"] == 1])
    assert clicks["time"].is_monotonic_increasing
    assert (clicks["time"] >= shown["time"][clicks.index]).all()


NEWS = load_preset("simulated_news").simulate
NEWS_EFFECTS = [name for name in NEWS if name.endswith("_effect")] + ["fatigue"]


def simulate_news(**changes):
    days = news.simulate_days(news.NewsSimulation(**NEWS | changes), seed=0)
    return pd.concat(log.join(truth["p_click"]) for log, truth in days).reset_index(drop=True)


def test_the_news_log_has_slates_of_articles_that_live_for_hours():
    log = simulate_news(rows=90_000, days=3)
    sizes = log.groupby("slate_id").size()
    assert (sizes.min(), sizes.max()) == (5, 100)
    assert not log.duplicated(["slate_id", "article_id"]).any()
    assert log["click"].mean() == pytest.approx(0.08, abs=0.015)
    assert log["click"].mean() == pytest.approx(log["p_click"].mean(), rel=0.04)
    age = log["time"] - log.groupby("article_id")["time"].transform("min")
    assert pd.Timedelta("1h") < age.median() < age.quantile(0.95) < pd.Timedelta("24h")


@pytest.mark.parametrize("effect", [None, *NEWS_EFFECTS])
def test_each_news_effect_moves_the_truth_and_nothing_else_does(effect):
    off = {name: 0 for name in NEWS_EFFECTS if name != effect}
    log = simulate_news(rows=2000, days=1, **off)
    assert (np.ptp(log["p_click"]) > 1e-9) == (effect is not None)


def test_the_dataset_file_of_an_earlier_release_gives_the_log_that_it_did():
    settings = yaml.safe_load(PLAIN_NEWS.read_text())["simulate"] | {"rows": 30_000, "days": 4}
    days = news.simulate_days(news.NewsSimulation(**settings), seed=3)
    log = pd.concat(rows.join(truth["p_click"]) for rows, truth in days)
    assert log.pop("p_click").sum() == pytest.approx(2683.248835146706, rel=1e-12)
    digest = hashlib.sha256(log.to_csv(index=False).encode()).hexdigest()
    assert digest.startswith("5a11a5fdd71816a9")


def test_the_written_news_lists_each_users_earlier_clicks_and_every_article(tmp_path):
    write_preset(tmp_path, "simulated_news", rows=6000, seed=0)
    log, articles = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("log", "articles"))
    assert (log["time"] >= log.merge(articles, how="left")["published"]).all()
    clicks = {}
    for _, slate in log.groupby("slate_id", sort=False):
        read = clicks.setdefault(slate["user_id"].iloc[0], [])
        assert all(list(listed) == read[-30:] for listed in slate["read_before"])
        read += slate["article_id"][slate["click"] == 1].tolist()
    assert max(map(len, clicks.values())) > 30


def test_a_ranker_can_ask_for_the_truth_and_only_showing_changes_it():
    site = news.NewsSite(news.NewsSimulation(**NEWS | {"rows": 2000}), seed=0)
    visit = site.visits(day=0)[0]
    slate = site.candidates(visit)[-60:]
    before = site.click_probabilities(visit, slate)
    np.testing.assert_array_equal(site.click_probabilities(visit, slate), before)
    clicked = site.show(visit, slate)
    assert site.context(visit)["read_before"] == slate[clicked].tolist() != []
    fall = logit(before) - logit(site.click_probabilities(visit, slate))
    np.testing.assert_allclose(fall, NEWS["fatigue"] * np.log(2) + NEWS["read_effect"] * clicked)


def test_the_news_truth_lines_up_with_the_ingested_log(tmp_path):
    configure(tmp_path, {"dataset": "simulated_news"})
    edit(tmp_path / "conf/datasets/simulated_news.yaml", {"simulate.rows": 5000})
    run_stages(tmp_path, "check", "ingest", "split")
    [log], [truth] = (list(tmp_path.rglob(f"{name}.parquet")) for name in ("log", "truth"))
    assert pd.read_parquet(log)["@slate"].tolist() == pd.read_parquet(truth)["slate_id"].tolist()
