"""One small log with an incumbent, segments and three folds, from raw rows to the page."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from pages import assert_page_stands_alone, page_text
from projects import configure, contents, edit, read, run_stages, run_study, run_until, use_log
from sklearn.metrics import log_loss

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days

pytestmark = pytest.mark.slow

HOSTILE = "<script>alert(1)</script> `|*a*" + "long" * 60
QUICK = {
    "normalizations": ["standard"],
    "trees.tuning": [],
    "linear.c": [0.001, 0.01],
    "best.recipes": ["trees"],
    "features.effects": False,
    "study.seeds": 1,
    "study.names": ["structure"],
}


@pytest.fixture(scope="module")
def log():
    world = load_preset("simulated").simulate | {"rows": 15_000, "days": 15, "click_rate": 0.2}
    rows, truth = (
        pd.concat(days, ignore_index=True)
        for days in zip(*simulate_days(Simulation(**world), 0), strict=True)
    )
    channel = np.where(rows["device"] == "phone", HOSTILE, "=web")
    return rows.assign(incumbent=truth["p_click"], channel=channel)


def project_of(log, folder, params=None):
    use_log(configure(folder, QUICK | (params or {})), log)
    dataset = {"baseline": "incumbent", "segments": ["channel"]}
    edit(folder / "conf/datasets/simulated.yaml", dataset)
    return folder


@pytest.fixture(scope="module")
def finished(log, tmp_path_factory):
    folder = project_of(log, tmp_path_factory.mktemp("report"), {"evaluation.folds": 9})
    run_stages(run_until(folder, "package"), "folds", "evaluate", "study structure", "report")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def test_an_incumbent_with_the_true_probabilities_wins(finished):
    assert (
        read(finished / "reports/metrics.json")["differences"]["best_vs_baseline"]["gain_high"] < 0
    )
    text = page_text(finished)
    assert "Keep your current model" in text and "Another model beats best on" in text


def test_an_incumbent_of_noise_loses(log, folder):
    noise = np.random.default_rng(0).uniform(0.05, 0.35, len(log))
    log.assign(incumbent=noise).to_parquet(folder / "log.parquet")
    edit(folder / "conf/datasets/simulated.yaml", {"files": [str(folder / "log.parquet")]})
    edit(folder / "params.yaml", {"evaluation.folds": 1, "study.names": []})
    run_stages(folder, "check", "ingest", "evaluate", "report")
    assert read(folder / "reports/metrics.json")["differences"]["best_vs_baseline"]["gain_low"] > 0
    text = page_text(folder)
    assert "best, saved in artifacts/model" in text and "Keep your current model" not in text
    assert "No study with a claim" in text and "structure: Do trees and a linear" in text
    assert pd.read_csv(folder / "reports/recommendations.csv").empty
    assert_page_stands_alone(folder)


def test_predictions_carry_the_keys_of_their_rows(log, finished):
    found, test = pd.read_parquet(finished / "artifacts/predictions.parquet"), log[-3000:]
    assert found["user_id"].tolist() == test["user_id"].astype(str).tolist()
    assert found["ad_id"].tolist() == test["ad_id"].astype(str).tolist()
    assert (found["time"].to_numpy() == pd.to_datetime(test["time"], utc=True).to_numpy()).all()
    np.testing.assert_allclose(found["baseline"], test["incumbent"])


def test_each_segment_has_the_metrics_of_its_own_rows(log, finished):
    rows, earlier = pd.read_parquet(finished / "artifacts/predictions.parquet"), log[:-3000]
    groups = {
        "channel": log["channel"][-3000:].replace("=web", "'=web").to_numpy(),
        "users": np.where(log["user_id"][-3000:].isin(earlier["user_id"]), "known", "new"),
        "items": np.where(log["ad_id"][-3000:].isin(earlier["ad_id"]), "known", "new"),
        "test day": rows["time"].dt.strftime("%Y-%m-%d").to_numpy(),
    }
    rate = read(finished / "reports/metrics.json")["background_ctr"]
    entropy = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    table = pd.read_csv(finished / "reports/segments.csv")
    assert set(zip(table["segment"], table["value"], strict=True)) == {
        (name, value) for name, values in groups.items() for value in values
    }
    for found in table.itertuples():
        part = rows[groups[found.segment] == found.value]
        loss, best = (log_loss(part["label"], part[m]) for m in (found.model, "best"))
        expected = {
            "ne": loss / entropy,
            "calibration": part[found.model].sum() / part["label"].sum(),
            "gain_of_best": 1 - best / loss,
            "clicks": part["label"].sum(),
        }
        assert (found.rows, found.estimate) == (len(part), pytest.approx(expected[found.metric]))


def test_long_names_markup_and_warnings_stay_text(finished):
    assert HOSTILE in page_text(finished)
    assert "long enough for 3 of the 9 folds" in page_text(finished)
    for name in ("index.html", "README.md"):
        assert "<script>alert" not in (finished / "reports" / name).read_text()
    assert_page_stands_alone(finished)


def test_an_earlier_fold_is_a_whole_run_on_the_log_as_it_then_stood(log, finished, tmp_path):
    """So its test rows choose nothing, and later rows reach nothing in it."""
    then = project_of(log[:12_000], tmp_path, {"split": {"validation": 2 / 12, "test": 3 / 12}})
    run_until(then, "refit")
    for part in ("features", "measured"):
        fold = finished / "artifacts/folds/2/artifacts" / part
        assert contents(fold) == contents(then / "artifacts" / part)


def test_verdicts_pool_the_folds_and_the_page_shows_each(finished):
    metrics = read(finished / "reports/metrics.json")
    gains = [fold["differences"]["hybrid_vs_lr"]["gain"] for fold in metrics["folds"].values()]
    claim = pd.read_csv(finished / "reports/claims.csv", index_col="claim").loc["hybrid_beats_lr"]
    assert len(set(gains)) == 3 and claim["estimate"] == pytest.approx(np.mean(gains))
    assert metrics["folds"]["3"]["models"] == metrics["models"]
    assert all(f"{gain:.2%}" in page_text(finished) for gain in gains)
    assert "2024-03-10 to 2024-03-12" in page_text(finished)


def test_the_command_on_the_page_sets_what_the_table_recommends(folder):
    names = ["uniform_sampling", "tree_count", "refresh"]
    changes = {"study.names": names, "study.tolerance": 0.1, "evaluation.folds": 1}
    edit(folder / "params.yaml", changes)
    run_study(folder, "uniform_sampling", vary={"sampling.uniform_rate": [0.5, 1.0]}, claims={})
    run_study(folder, "tree_count", counts=[5, 30], claims={})
    run_stages(folder, "study refresh", "report")
    table = pd.read_csv(folder / "reports/recommendations.csv", dtype={"value": str})
    expected = ["sampling.uniform_rate=0.5", "trees.max_trees=5", "serving.refresh=1d"]
    assert list(table["setting"] + "=" + table["value"]) == expected
    [command] = (line for line in page_text(folder).splitlines() if line.startswith("dvc exp run"))
    assert shlex.split(command)[4::2] == expected
    edit(
        folder / "params.yaml",
        {s: yaml.safe_load(v) for s, v in table[["setting", "value"]].values},
    )
    run_stages(folder, "check")


def test_claims_csv_marks_our_margins_and_keeps_its_columns(folder):
    edit(folder / "params.yaml", {"evaluation.folds": 1})
    run_study(folder, "structure", **{"claims.hybrid_beats_lr.gain": 0.01})
    run_stages(folder, "report")
    claims = pd.read_csv(folder / "reports/claims.csv")
    assert list(claims)[:8] == [
        "claim",
        "section",
        "paper",
        "estimate",
        "low",
        "high",
        "verdict",
        "note",
    ]
    assert claims[["threshold", "margin"]].values.tolist() == [[0.034, "paper"], [0.01, "ours"]]
