import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import yaml
from pages import assert_page_stands_alone
from projects import ROOT, configure, contents, edit, read, repro, run_stages, run_study, run_until
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from leafclick import load_model, normalized_entropy
from leafclick.features.feature import Feature
from leafclick.features.scaling import fit_scaler
from leafclick.logs.datasets.ingested import read_log
from leafclick.model.forms import load_predictor
from leafclick.studies.descent import Problem, cancer_problem, descend
from leafclick.training.data import TrainingData

FEATURES, LOSS = "artifacts/features", "validation_log_loss"
NAMES = yaml.safe_load((ROOT / "params.yaml").read_text())["study"]["names"]
SHORTER = {
    "normalization": {"steps": 20, "cancer_splits": 2},
    "outage": {"aftermath": "24h", "publish_every": "1h"},  # for enough clicks on a small log
    "tree_count": {
        "counts": [1, 10, 30],
        "claims.trees_saturate.cost_of": 10,
        "claims.trees_saturate.against": 30,
    },
}


def run_all(folder):
    edit(folder / "params.yaml", {"study.names": NAMES})
    tables = {name: run_study(folder, name, **SHORTER.get(name, {}))[0] for name in NAMES}
    run_stages(folder, "report")
    return tables, pd.read_csv(folder / "reports/claims.csv").set_index("claim")


def test_every_claim_is_the_comparison_that_it_states(copy):
    tables, claims = run_all(copy)
    assert len(claims) == 17
    assert "new users or items hold only" in claims.loc["context_helps_cold_start", "note"]
    claims = claims.drop("context_helps_cold_start")
    assert all((copy / f"reports/figures/{name}_1.svg").exists() for name in NAMES)

    def values(study, series, metric="ne"):
        rows = tables[study][(tables[study][["series", "metric"]] == [series, metric]).all(axis=1)]
        return dict(zip(rows["variant"].astype(str), rows["value"], strict=True))

    def rival(study, series, names):
        return values(study, series)[min(names, key=values(study, series, LOSS).get)]

    def trend(study, series):
        days, ne = zip(*values(study, series).items(), strict=True)
        line = np.poly1d(np.polyfit(np.array(days, float), ne, 1))
        return 1 - line(0) / line(6)

    predictions = pd.read_parquet(copy / "artifacts/predictions.parquet")
    loss = {m: log_loss(predictions["label"], predictions[m]) for m in ("lr", "trees", "hybrid")}
    tuned, others = "tuned on validation", ["per_weight_sqrt", "constant", "global", "per_weight"]
    online, trees = values("learning_rates", tuned), values("tree_count", "trees")
    groups, uniform = values("feature_groups", "all rows"), values("uniform_sampling", "hybrid")
    negative, rates = values("negative_sampling", "hybrid"), ["0.05", "0.075", "0.1"]
    calibration = values("negative_sampling", "hybrid", "calibration")
    recipe = load_predictor(copy / "artifacts/trees", TrainingData.load(copy / FEATURES).features)
    gains = np.sort(lightgbm.Booster(model_str=recipe.forest.text).feature_importance("gain"))
    best_sgd = rival("learning_rates", tuned, ["per_coordinate", *others])
    expected = {
        "hybrid_beats_trees": 1 - loss["hybrid"] / loss["trees"],
        "hybrid_beats_lr": 1 - loss["hybrid"] / loss["lr"],
        "fresh_beats_stale": trend("freshness", "hybrid"),
        "per_coordinate_best": 1
        - online["per_coordinate"] / rival("learning_rates", tuned, others),
        "per_weight_worst": 1 - online["per_coordinate"] / online["per_weight"],
        "bopr_matches_lr": online["bopr"] / best_sgd - 1,
        "trees_saturate": trees["10"] / trees["30"] - 1,
        "importance_concentrated": gains[-10:].sum() / gains.sum(),
        "historical_beats_contextual": 1 - groups["historical"] / groups["contextual"],
        "context_needs_freshness": trend("feature_groups", "contextual")
        - trend("feature_groups", "historical"),
        "tenth_of_data_suffices": uniform["0.1"] / uniform["1.0"] - 1,
        "negative_rate_optimum": negative["0.025"] / rival("negative_sampling", "hybrid", rates)
        - 1,
        "recalibration_restores": abs(calibration["0.025"] / calibration["1.0"] - 1),
    }
    assert claims["estimate"][list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert ((claims["low"] <= claims["estimate"]) & (claims["estimate"] <= claims["high"])).all()

    # Each ageing verdict is the end of a line in its figure.
    for claim, study, series in [
        ("fresh_beats_stale", "freshness", "hybrid, trend"),
        ("context_needs_freshness", "feature_groups", "difference of the trends"),
    ]:
        end = tables[study][tables[study]["series"] == series].iloc[-1]
        assert list(end[["value", "low", "high"]]) == pytest.approx(
            list(claims.loc[claim, ["estimate", "low", "high"]])
        )

    # What must hold on this log, whose users and ads differ and whose raw features reach millions.
    assert trees["1"] > trees["10"] > trees["30"] and uniform["0.01"] > uniform["1.0"]
    assert values("negative_sampling", "hybrid", "calibration_uncorrected")["0.1"] > 3
    assert 0.8 < calibration["0.1"] < 1.25
    assert claims.loc["scaling_allows_larger_steps", "verdict"] == "replicated"
    assert claims.loc["scaling_speeds_descent", "verdict"] == "replicated"
    names = tables["importance"].query("metric == 'cumulative_gain'")["note"]
    assert names.iloc[0] == recipe.features[recipe.forest.gains().argmax()].name
    assert_page_stands_alone(copy)


def test_each_refresh_scores_as_the_saved_model_replayed_does(copy):
    ne = run_study(copy, "refresh")[0].query("metric == 'ne'").set_index("variant")["value"]
    metrics, data = read(copy / "reports/metrics.json"), TrainingData.load(copy / FEATURES)
    model, log = load_model(copy / "artifacts/backtest"), copy / "artifacts/log/log.parquet"
    for refresh in ("0s", "1h", "1d", "never"):
        p = np.concatenate([p for _, p in model.replay(read_log(log, data.split.test), refresh)])
        expected = normalized_entropy(data.test.labels, p, metrics["background_ctr"])
        assert ne[refresh] == pytest.approx(expected, abs=1e-6)
    assert ne.is_unique and metrics["never_refreshed"]["ne"] == pytest.approx(ne["never"])


@pytest.mark.slow
def test_a_log_too_thin_for_verdicts_still_gets_its_report(tmp_path):
    folder = configure(tmp_path, {"features.effects": False}, rows=2500, days=1, click_rate=0.02)
    edit(folder / "conf/datasets/simulated.yaml", {"entities": []})
    tables, claims = run_all(run_until(folder, "evaluate"))
    assert len(claims) == 17 and set(claims["verdict"]) == {"not_applicable"}
    assert "too few to vary" in tables["freshness"]["note"][0]
    assert "no entities" in tables["feature_groups"]["note"][0]
    assert "0 clicks" in tables["uniform_sampling"].query("variant == 0.001")["note"].iloc[0]
    assert "The data is thin" in (folder / "reports/index.html").read_text()


def test_the_manuals_new_ablation_needs_one_file_and_one_line(copy):
    [example] = re.findall(
        r"```yaml\n(# conf/studies/leaves.yaml.*?)```", (ROOT / "docs/studies.md").read_text(), re.S
    )
    (copy / "conf/studies/leaves.yaml").write_text(example)
    edit(copy / "params.yaml", {"study.names": ["structure", "leaves"]})
    assert repro(copy) == {"study@leaves", "report"}
    table = pd.read_csv(copy / "reports/studies/leaves.csv").query("metric == 'ne'")
    assert table["variant"].tolist() == [4, 12, 48] and table["value"].is_unique
    assert yaml.safe_load(example)["question"] in (copy / "reports/index.html").read_text()


def test_clicks_that_the_row_budget_leaves_out_support_no_verdict(copy):
    edit(copy / "params.yaml", {"study.max_rows": 1500, "study.names": ["uniform_sampling"]})
    run_study(copy, "uniform_sampling")
    run_stages(copy, "report")
    [note] = pd.read_csv(copy / "reports/claims.csv").query("verdict == 'not_applicable'")["note"]
    assert "a verdict needs 100" in note


def test_an_ablation_can_vary_the_penalty(copy):
    (copy / "conf/studies/c.yaml").write_text("question: Which?\nvary: {linear.c: [0.0001, 1]}")
    edit(copy / "params.yaml", {"study.names": ["c"]})
    ne = run_study(copy, "c")[0].query("metric == 'ne'")["value"]
    assert len(ne) == 2 and ne.is_unique


def test_a_row_budget_is_stated_and_threads_change_nothing(copy):
    results = []
    for cores in (1, 4):
        edit(copy / "params.yaml", {"study.max_rows": 9000, "compute.cores": cores})
        run_study(copy, "uniform_sampling")
        results.append(contents(copy / "artifacts/studies"))
    assert results[0] == results[1]
    assert b"9,000 of the log's 20,000 rows" in results[0]["uniform_sampling.json"]


@pytest.mark.parametrize(
    ("variant", "rate", "loss", "accuracy"),
    [
        ("none", 1e-5, 0.224, 0.911),
        ("minmax", 1e-4, 0.687, 0.655),
        ("minmax", 0.1, 0.166, 0.950),
        ("standard", 1e-4, 0.457, 0.936),
        ("standard", 0.1, 0.052, 0.977),
    ],
)
def test_gradient_descent_on_the_cancer_data_gives_the_known_values(variant, rate, loss, accuracy):
    rng = np.random.default_rng(0)
    runs = [descend(cancer_problem(rng), variant, [rate], 2000, rng) for _ in range(20)]
    assert np.mean([run.losses[-1] for run in runs]) == pytest.approx(loss, abs=0.008)
    assert np.mean([run.accuracy for run in runs]) == pytest.approx(accuracy, abs=0.03)


def test_descent_reaches_the_minimum_just_under_the_largest_rate_and_not_just_over_it():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 1, (500, 1)) * 2
    y = rng.random(500) < expit(x[:, 0] / 2 - 1)
    problem = Problem([Feature("x", "contextual", "number")], x, y, x, y)
    least = log_loss(y, LogisticRegression(C=1e9, tol=1e-9).fit(x, y).predict_proba(x))
    rate = descend(problem, "none", [], 1000, rng, search=True).largest_rate
    under, over = descend(problem, "none", [0.9 * rate, 1.1 * rate], 1000, rng).losses[-1]
    assert under == pytest.approx(least, abs=1e-6) and over > least + 1e-3


def test_rounding_does_not_move_the_largest_rate():
    problem = cancer_problem(np.random.default_rng(0))
    rates = [
        descend(rows, "none", [], 300, np.random.default_rng(0), search=True).largest_rate
        for rows in (problem, problem._replace(x=problem.x * (1 + 1e-7)))
    ]
    assert rates[0] == pytest.approx(rates[1], rel=1e-4) and 1e-6 < rates[0] < 1e-4


def test_descent_on_bins_equals_plain_descent_on_their_one_hot_columns():
    problem, rates = cancer_problem(np.random.default_rng(0)), np.geomspace(1e-4, 0.1, 11)
    codes = fit_scaler(problem.x, problem.features, "bins").transform(problem.x)
    x = np.column_stack([OneHotEncoder(sparse_output=False).fit_transform(codes), [1] * len(codes)])
    run = descend(problem._replace(start=0), "bins", rates, 30, np.random.default_rng(0))
    for rate, loss in zip(rates, run.losses[-1], strict=True):
        w = np.zeros(x.shape[1])
        for _ in range(30):
            w += rate * x.T @ (problem.y - expit(x @ w)) / len(x)
        assert loss == pytest.approx(log_loss(problem.y, expit(x @ w)), rel=1e-9)
