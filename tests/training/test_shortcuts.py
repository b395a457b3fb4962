"""What makes training quick must not make it wrong, or unrepeatable."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import yaml
from projects import ROOT
from scipy.special import expit

from leafclick import compute
from leafclick.features.feature import Feature
from leafclick.features.scaling import fit_scaler
from leafclick.sampling import SamplingConfig
from leafclick.studies.protocols.ablation import AblationStudy
from leafclick.training import growing
from leafclick.training.linear import fit_plain
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees

PARAMS = yaml.safe_load((ROOT / "params.yaml").read_text())
DEFAULTS = TrainingConfig(**{key: PARAMS[key] for key in TrainingConfig.model_fields})
EXACT = {"negative_ratio": None, "max_bins": None, "quantized": False}
FEATURES = [Feature("site", "contextual", "category", width=30)]
FEATURES += [Feature(name, "contextual", "number") for name in "abc"]


def clicks(n, seed=0, shift=-4.0, curve=np.positive):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.integers(0, 30, n), rng.normal(size=(n, 3))]).astype(np.float32)
    p = expit(np.sin(x[:, 0]) + curve(x[:, 1]) + shift)
    return Rows(FEATURES, x, range(n), (rng.random(n) < p).astype(np.int8))


def trees(**changes):
    return Trees(DEFAULTS.trees.model_copy(update={"tuning": ()} | changes), seed=0)


@pytest.mark.slow
def test_the_shortcuts_keep_a_forest_accurate_and_calibrated(monkeypatch):
    train, validation, sizes = clicks(150_000), clicks(100_000, seed=1), []
    gathered = growing.gathered
    monkeypatch.setattr(growing, "gathered", lambda r, v: sizes.append(len(r)) or gathered(r, v))
    quick, exact = trees().fit(train, validation), trees(**EXACT).fit(train, validation)
    assert sizes[0] < 0.4 * sizes[2] and "use_quantized_grad: 1" in quick.predictor.forest.text
    assert quick.loss == pytest.approx(exact.loss, rel=0.003)
    assert expit(quick.log_odds).mean() == pytest.approx(expit(exact.log_odds).mean(), rel=0.02)


def test_quantized_gradients_give_the_same_forest_on_any_number_of_threads():
    rows, texts = clicks(30_000, shift=-1), set()
    for cores in (1, 2, 3):
        with compute.limited(cores):
            texts.add(trees(max_trees=5).fit(rows, None).predictor.forest.text)
    assert len(texts) == 1 and "use_quantized_grad: 1" in texts.pop()


def test_a_sample_in_shared_bins_grows_what_lightgbm_grows_on_it_with_those_bins():
    rows = clicks(6000, shift=-1)
    sample = rows[:5000].sampled(SamplingConfig(uniform_rate=0.7, negative_rate=0.5), seed=0)
    sample = replace(sample, weights=1 + sample.labels / 2, bins=growing.SharedBins(rows))
    learner = trees(max_trees=10, patience=None)
    fit = learner.fit(sample, rows[5000:])

    params = growing.lightgbm_params(learner.config, 0, sample, None)
    whole = lightgbm.Dataset(rows.matrix, rows.labels, categorical_feature=[0], params=params)
    own = lightgbm.Dataset(
        sample.matrix, sample.labels, whole, sample.weights, categorical_feature=[0], params=params
    )
    expected = lightgbm.train(params, own, 10).predict(rows[5000:].matrix, raw_score=True)
    np.testing.assert_allclose(fit.log_odds, expected + np.log(0.5), rtol=1e-6)
    assert fit.curve[-1] == pytest.approx(fit.loss)


def test_settings_that_show_the_trees_the_same_columns_grow_one_forest(monkeypatch):
    grown, boost = [], growing.boost
    monkeypatch.setattr(growing, "boost", lambda *a: grown.append(1) or boost(*a))
    tuning = ({"max_categories": 1000}, {"max_categories": 10})
    _, fits = trees(tuning=tuning).tune(clicks(2000, shift=-1), clicks(1000, 1, shift=-1))
    assert len(grown) == 2 and fits[0].loss == fits[1].loss < fits[2].loss
    assert [fit.choices.forest.hidden for fit in fits] == [(), (), ("site",)]


@pytest.mark.parametrize(("curve", "winner"), [(np.positive, "standard"), (np.square, "bins")])
def test_screening_finds_the_normalization_that_tuning_them_all_finds(curve, winner):
    train, validation = (clicks(4000, seed, -1.5, curve) for seed in (0, 1))
    scalers = [fit_scaler(train.matrix, FEATURES, variant) for variant in ("standard", "bins")]
    chosen = []
    for margin in (DEFAULTS.linear.screening_margin, None):
        config = DEFAULTS.linear.model_copy(update={"screening_margin": margin})
        chosen.append(min(fit_plain(config, scalers, train, validation), key=lambda f: f.loss))
    assert chosen[0].choices == chosen[1].choices and chosen[0].choices.normalization == winner


@pytest.mark.parametrize(("setting", "ratio"), [("sampling.negative_rate", None), ("trees.l2", 5)])
def test_a_study_of_sampling_takes_no_other_sample(setting, ratio):
    study = AblationStudy(question="?", vary={setting: [0.5, 1]})
    ratios = {DEFAULTS.changed(c).trees.negative_ratio for c in study._changes().values()}
    assert ratios == {ratio}
