"""When leaves help: on logs whose answer is known, and against plain reimplementations."""

import shutil

import numpy as np
import pandas as pd
import pytest
from projects import configure, edit, read, run_stages, run_study, run_until, use_log
from scipy.special import expit
from sklearn.metrics import log_loss

from leafclick.linear.design import Block
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.model.forms import load_predictor
from leafclick.schema import HOUR, microseconds
from leafclick.studies import corrections
from leafclick.studies.corrections import Scores, Updates, recalibrated
from leafclick.training.data import TrainingData

SETTINGS = {"study.names": ["conditions"], "normalizations": ["standard"], "trees.max_trees": 100}


def study(folder, **changes):
    """The measurements by series, variant and metric; the reasons by series; the answer."""
    table, _ = run_study(folder, "conditions", **changes)
    lacking = table[table["metric"] == "not_applicable"].set_index("series")["note"]
    table = table.astype({"variant": str}).set_index(["series", "variant", "metric"]).sort_index()
    return table, lacking, read(folder / "artifacts/studies/conditions.json")["answer"]


def simulated_log(**changes):
    settings = Simulation(**load_preset("simulated").simulate | {"click_rate": 0.2} | changes)
    return pd.concat(rows for rows, _ in simulate_days(settings, 0)).reset_index(drop=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = configure(tmp_path_factory.mktemp("conditions"), SETTINGS, click_rate=0.2)
    return run_until(folder, "train_gbdt")


@pytest.fixture(scope="module")
def data(trained):
    return TrainingData.load(trained / "artifacts/features")


def test_the_layer_repairs_handicapped_trees_and_adds_nothing_to_tuned_ones(trained):
    table, lacking, answer = study(trained, trees=[3])
    assert set(table.index.unique("series")) == {"rows", "age", "trees", "online"}
    assert lacking.empty and table.loc["rows", "1.0", "gain"]["low"] < 0
    assert table.loc["rows", "0.02", "gain_over_retuned"]["low"] > 0
    assert table.loc["rows", "0.02", "gain_over_tuned"]["value"] < 0
    few = table.loc["trees", "3"]
    assert few["low"]["gain"] > few["high"]["gain_over_retuned"]
    assert answer.startswith("Grow tuned trees on all rows if you can")
    assert ". Use the hybrid if the trees can see only a sample" in answer
    assert "higher learning rate, so try that first" in answer


def test_random_labels_show_no_gain_in_any_situation(tmp_path):
    log = simulated_log(rows=20_000)
    log["click"] = np.random.default_rng(0).permutation(log["click"])
    use_log(configure(tmp_path, SETTINGS), log)
    table, _, answer = study(run_until(tmp_path, "train_gbdt"))
    gains = table.xs("gain", level="metric")
    assert len(gains) == 11 and (gains["low"] <= 0).all() and (gains["value"] < 0.001).all()
    assert answer.startswith("Keep the trees alone")


@pytest.mark.parametrize(
    ("days", "dataset", "refresh", "reasons"),
    [
        (2, {}, "never", ["too few to vary the trees' age", "serving.refresh is never"]),
        (14, {"time": None, "lag": "0s"}, "1h", ["no timestamps", "no new label arrives"]),
    ],
)
def test_what_a_log_cannot_show_has_a_reason(tmp_path, days, dataset, refresh, reasons):
    configure(tmp_path, SETTINGS | {"serving.refresh": refresh})
    use_log(tmp_path, simulated_log(rows=3000, days=days))
    edit(tmp_path / "conf/datasets/simulated.yaml", dataset)
    table, lacking, _ = study(run_until(tmp_path, "train_gbdt"), rows=[0.0001, 0.5])
    assert reasons[0] in lacking["age"] and reasons[1] in lacking["online"]
    assert "both a click and a non-click" in lacking["rows"]
    assert len(table.xs("gain", level="metric")) == 4  # all rows, half of them, and two caps


def test_under_a_row_budget_the_tuned_trees_are_grown_on_the_rows_that_the_layer_has(
    trained, tmp_path
):
    folder = shutil.copytree(trained, tmp_path / "copy")
    edit(folder / "params.yaml", {"study.max_rows": 4000, "serving.refresh": "never"})
    before = study(folder)[0]
    edit(folder / "params.yaml", {"trees.max_trees": 1})
    run_stages(folder, "train_gbdt")
    edit(folder / "params.yaml", SETTINGS)
    pd.testing.assert_frame_equal(study(folder)[0], before)


@pytest.mark.slow
def test_folds_are_pooled_though_only_the_last_is_long_enough_for_the_oldest_trees(tmp_path):
    configure(tmp_path, SETTINGS | {"evaluation.folds": 2}, rows=6000, click_rate=0.3)
    run_stages(run_until(tmp_path, "train_gbdt"), "folds")
    table, _, answer = study(tmp_path)
    assert answer and set(table.loc["age"].index.unique("variant")) == {"0", "6"}


def test_a_recalibrated_model_expects_the_clicks_of_the_training_rows(trained, data):
    model = load_predictor(trained / "artifacts/trees", data.features)
    scales = (0, 1, 2.5)
    for scale, scores in zip(scales, recalibrated(model, data, scales), strict=True):
        shift = scores.test - scale * model.log_odds(data.test.matrix)
        p = expit(scale * model.log_odds(data.train.matrix) + shift[0])
        assert np.ptp(shift) < 1e-9 and p.mean() == pytest.approx(data.train.labels.mean(), 1e-4)


def served_row_by_row(rows, codes, log_odds, alpha, period, lag):
    """Per-coordinate SGD that learns a row at the first refresh after its lag."""
    weights, squares, learnt, p = np.zeros(4), np.zeros(4), 0, []
    for row, time in enumerate(rows.times):
        while rows.times[learnt] + lag < time - time % period:
            code = codes[learnt]
            error = rows.labels[learnt] - expit(log_odds[learnt] + weights[code])
            squares[code] += error**2
            weights[code] += alpha / (1 + np.sqrt(squares[code])) * error
            learnt += 1
        p.append(expit(log_odds[row] + weights[codes[row]]))
    return np.array(p)


def test_a_layer_learns_a_label_at_the_first_refresh_after_its_lag(data):
    rows, held_out = data.rows[data.split.validation_start :], len(data.validation)
    codes = np.random.default_rng(0).integers(4, size=len(rows), dtype=np.uint8)
    log_odds, alphas = codes - 3.0, (0.001, 0.1, 30)
    each = [
        served_row_by_row(rows, codes, log_odds, alpha, 6 * HOUR, microseconds(data.schema.lag))
        for alpha in alphas
    ]
    expected = min(each, key=lambda p: log_loss(data.validation.labels, p[:held_out]))
    start = Scores(log_odds[:held_out], log_odds[held_out:])
    found = Updates.of(data, "6h").learning(start, alphas, Block(codes[:, None], np.array([4])))
    after_deployment = rows.times[held_out:] >= rows.times[held_out] + 6 * HOUR
    np.testing.assert_allclose(found[after_deployment], expected[held_out:][after_deployment], 1e-6)


def test_skipping_refreshes_never_brings_a_label_earlier(data, monkeypatch):
    due = Updates.of(data, "1h")
    monkeypatch.setattr(corrections, "MOST_UPDATES", 10)
    thinned = Updates.of(data, "1h")
    assert thinned.is_thinned and not due.is_thinned and len(set(thinned.known)) == 10
    assert (thinned.known <= due.known).all()
