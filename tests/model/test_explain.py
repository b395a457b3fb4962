"""A score by the log's columns."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from projects import ROOT, edit, leafclick, run_stages, unpack_release
from scipy.special import logit

from leafclick import load_model
from leafclick.features.effects import SUM
from leafclick.features.scaling import Scaled, Scaler
from leafclick.model.ensemble import Ensemble
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.forms import load_predictor
from leafclick.stream.layer import OnlineLayer
from leafclick.training.data import TrainingData
from leafclick.training.recipes import AVERAGES, LEARNERS

pytestmark = pytest.mark.filterwarnings("ignore:The model is stale")


@pytest.fixture(scope="module")
def shipped(deployed):
    folder, _, later = deployed
    return load_model(folder / "artifacts/model"), later[:200]


def assert_adds_up(model, rows):
    explained = model.explain(rows)
    log_odds = logit(model.predict_proba(rows)[:, 1])
    np.testing.assert_allclose(explained.to_numpy().sum(axis=1), log_odds, rtol=0, atol=1e-7)
    assert explained.iloc[:, :-1].std().max() > 0.1 * log_odds.std()  # not all in the base
    return explained


def test_a_score_is_split_among_the_logs_columns_its_pairs_and_a_base(shipped):
    model, rows = shipped
    explained = assert_adds_up(model, rows.set_index("request_id"))
    pairs = ["user_id & ad_id", "segment & topic"]
    assert list(explained) == [*model.dataset.features, "time", *pairs, "base"]
    assert list(explained.index) == list(rows["request_id"])
    assert np.ptp(explained["base"]) < 1e-9
    assert model.explain(rows[:0]).shape == (0, explained.shape[1])


def test_a_row_is_explained_the_same_alone(shipped):
    model, rows = shipped
    alone = model.explain(rows[7:8].to_dict("records"))
    np.testing.assert_allclose(alone.iloc[0], model.explain(rows).iloc[7], atol=1e-9)


def test_the_base_is_the_mean_score_of_the_training_rows_though_they_were_sampled(deployed):
    folder = deployed[0] / "artifacts"
    predictor = load_model(folder / "backtest").predictor
    matrix = TrainingData.load(folder / "features").before_test.matrix
    contributions = predictor.contributions(matrix[::10])
    assert contributions[0, -1] == pytest.approx(predictor.log_odds(matrix).mean(), abs=1e-5)
    assert np.abs(contributions[:, :-1].mean(axis=0)).max() < 0.02


@pytest.mark.slow
def test_every_recipe_adds_up(deployed, tmp_path):
    folder = shutil.copytree(deployed[0], tmp_path / "project")
    names = [*LEARNERS, *AVERAGES]
    edit(folder / "params.yaml", {"best.recipes": names})
    run_stages(folder, "train_best")
    model, rows = load_model(folder / "artifacts/backtest"), deployed[2][:100]
    saved = [folder / f"artifacts/recipes/recipe_{name}" for name in names]
    saved += [folder / f"artifacts/measured/{name}" for name in ("lr", "trees", "hybrid")]
    for path in saved:
        assert_adds_up(
            replace(model, predictor=load_predictor(path, model.featurizer.features)), rows
        )


def test_an_average_is_explained_as_its_members_are(deployed, shipped):
    model, rows = shipped
    members = {"best": model.predictor}
    members["hybrid"] = load_model(deployed[0] / "artifacts/hybrid").predictor
    x, average = model.features(rows), Ensemble(members, {"best": 0.25, "hybrid": 0.75})
    expected = 0.25 * members["best"].contributions(x) + 0.75 * members["hybrid"].contributions(x)
    np.testing.assert_allclose(average.contributions(x), expected)
    assert_adds_up(replace(model, predictor=average), rows)


@pytest.mark.parametrize("method", ["sgd", "bopr"])
def test_a_layer_that_has_learnt_online_adds_up_from_about_the_same_base(shipped, method):
    model, rows = shipped
    layer = OnlineLayer(model.predictor, method, 0.01, model.background_ctr)
    layer.learn(layer.inputs(model.features(rows)), rows["click"].to_numpy(), 1.0)
    live = assert_adds_up(replace(model, predictor=layer.predictor()), rows)
    np.testing.assert_allclose(live["base"], model.explain(rows)["base"], atol=0.05)


def test_the_sum_of_the_effects_goes_to_the_columns_whose_effects_make_it_up(shipped):
    model, rows = shipped
    names = [feature.name for feature in model.featurizer.features]
    scaler = Scaler(variant="none", columns=(Scaled(column=names.index(SUM)),))
    twice_the_sum = ForestLinear(model.featurizer.features, 0.0, {"numbers": np.array([2.0])})
    model = replace(model, predictor=replace(twice_the_sum, scaler=scaler), profile=None)
    explained, features = assert_adds_up(model, rows), model.features(rows)
    for column in ("user_id", "ad_id", "advertiser_id", "user_id & ad_id"):
        effect = features[:, names.index(f"{column}: effect")]
        np.testing.assert_allclose(explained[column], 2 * effect, atol=1e-5)
    assert explained["device"].std() > 0 and not explained[["bid", "position"]].any(axis=None)


@pytest.mark.parametrize("version", [1, 2])
def test_the_models_of_earlier_releases_add_up(version, tmp_path):
    rows = pd.read_csv(ROOT / f"tests/release/format_{version}/scores.csv")[:100]
    unpack_release("models", tmp_path, version)
    names = ["best", "hybrid", "live_bopr"]
    if version == 2:
        names.append(unpack_release("untimed", tmp_path, version) / "untimed")
    for name in names:
        assert_adds_up(load_model(tmp_path / name), rows)
        assert "Support" in leafclick("explain", tmp_path / name)


def test_the_command_writes_what_the_model_returns_beside_the_kept_text(shipped, tmp_path):
    model, rows = shipped
    rows = pd.concat([rows] * 11).assign(note=[' =1+1, "007" ', "00108"] * 1100)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "model")
    leafclick("deploy", tmp_path / "model", live := tmp_path / "live")
    keep = "--keep", "note", "--keep", "device"
    leafclick("explain", live, tmp_path / "rows.csv", "-o", tmp_path / "out.csv", *keep)
    written = pd.read_csv(tmp_path / "out.csv", dtype={"note": str})
    assert written.iloc[:, :2].to_numpy().tolist() == rows[["note", "device"]].to_numpy().tolist()
    assert list(written)[:2] == ["note", "log.device"]
    expected = pd.concat([model.explain(rows[:200])] * 11, ignore_index=True)
    pd.testing.assert_frame_equal(written.iloc[:, 2:], expected, atol=1e-8, check_dtype=False)

    rows[:3].to_csv(tmp_path / "rows.csv", index=False)
    printed = pd.read_csv(io.StringIO(leafclick("explain", live, tmp_path / "rows.csv")))
    pd.testing.assert_frame_equal(printed, expected[:3], atol=1e-8, check_dtype=False)
