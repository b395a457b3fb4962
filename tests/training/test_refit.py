"""The model that ships: an average, merged into one forest and refitted on more rows."""

from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
import pytest
import yaml
from projects import ROOT, configure, run_stages, run_until, use_log
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from leafclick import load_model
from leafclick.features.feature import Feature
from leafclick.features.scaling import fit_scaler
from leafclick.linear.batch import EXACT
from leafclick.model import forms
from leafclick.model.ensemble import Ensemble
from leafclick.model.export import as_lightgbm
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.predictor import Predictor
from leafclick.schema import InputError
from leafclick.stages import package
from leafclick.storage import read_json, write_json
from leafclick.training import recipes
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear, plain
from leafclick.training.refit import refit
from leafclick.training.rows import Rows
from leafclick.training.selection import BestConfig, choose_best
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees

PARAMS = yaml.safe_load((ROOT / "params.yaml").read_text())
SITES = 20
FEATURES = [
    Feature("site", "contextual", "category", width=SITES),
    Feature("price", "contextual", "number"),
    Feature("lift", "historical", "number"),
]


def log_of(n, seed):
    """Rows, and their true log-odds: a sum, and an interaction that only trees can find."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.integers(0, SITES, n), rng.normal(size=(n, 2))]).astype(np.float32)
    truth = np.sin(x[:, 0]) + 0.5 * x[:, 2] + 1.5 * (x[:, 1] > 0.5) * (x[:, 2] > 0) - 1.5
    return Rows(FEATURES, x, range(n), (rng.random(n) < expit(truth)).astype(np.int8)), truth


def tune(rows, names=("stacked_on_lr",), negative_rate=1.0):
    """As the pipeline does, with its default settings, on the first quarter and the second."""
    config = TrainingConfig(**{key: PARAMS[key] for key in TrainingConfig.model_fields})
    config = config.changed({"trees.tuning": [], "sampling.negative_rate": negative_rate})
    quarter = len(rows) // 4
    train, validation = rows[:quarter].sampled(config.sampling, 0), rows[quarter : 2 * quarter]
    scaler = fit_scaler(rows[:quarter].matrix, FEATURES, "standard", clip=True)
    fits = {"trees": Trees(config.trees, 0).fit(train, validation)}
    fits["lr"] = plain(config.linear, scaler, EXACT).fit(train, validation)
    fits["hybrid"] = Linear(config.linear, fits["trees"].predictor.forest).fit(train, validation)
    best = BestConfig(**PARAMS["best"] | {"recipes": names})
    base = recipes.Baselines.tuned(config, fits, best.trees)
    fits = recipes.fit_recipes(names, base, train, validation, cross_validate=True)
    return config, fits, *choose_best(best, fits, validation)


@pytest.mark.parametrize("negative_rate", [1.0, 0.4])
def test_the_merged_average_is_the_weighted_sum_of_its_members(negative_rate):
    _, fits, best, _ = tune(log_of(12_000, 0)[0], negative_rate=negative_rate)
    x, shares = log_of(500, 1)[0].matrix, best.predictor.shares
    assert len(shares) == 4 and sum(share > 0.01 for share in shares.values()) >= 3

    def by_lightgbm(name):
        return lightgbm.Booster(model_str=fits[name].predictor.forest.text).predict(
            x, raw_score=True
        )

    lr = fits["lr"].predictor
    linear = lr.weights["categories"][x[:, 0].astype(int)] + lr.intercept
    linear += lr.scaler.transform(x) @ lr.weights["numbers"]
    members = {name: by_lightgbm(name) for name in shares if name != "lr"} | {"lr": linear}
    members["trees_on_lr"] += linear
    expected = sum(shares[name] * members[name] for name in shares) + np.log(negative_rate)
    merged = best.predictor.simplified()
    assert isinstance(merged, ForestLinear)
    for model in (merged, best.predictor):
        np.testing.assert_allclose(model.probabilities(x), expit(expected), rtol=1e-6)


def test_a_refit_is_what_lightgbm_and_scikit_learn_fit_on_those_rows_and_is_more_accurate():
    (rows, _), (later, truth) = log_of(12_000, 0), log_of(20_000, 1)
    config, _, tuned, tuning = tune(rows)
    models = refit(["best", "trees", "lr"], tuning, rows, config)

    forest = tuning.learners["trees"].forest
    params = forest.settings.lightgbm(0, len(rows)) | {"objective": "binary"}
    data = lightgbm.Dataset(rows.matrix, rows.labels, categorical_feature=[0], params=params)
    expected = lightgbm.train(params, data, forest.trees).predict(later.matrix)
    np.testing.assert_allclose(models["trees"].probabilities(later.matrix), expected, rtol=1e-9)

    c = tuning.learners["lr"].c
    scale = np.sqrt([c["categories"]] * SITES + [c["numbers"]] * 2)  # so that C is 1 for all

    def inputs(x):
        numbers = (x[:, 1:] - rows.matrix[:, 1:].mean(axis=0)) / rows.matrix[:, 1:].std(axis=0)
        return np.hstack([np.eye(SITES)[x[:, 0].astype(int)], numbers]) * scale

    peer = LogisticRegression(tol=1e-8, max_iter=1000).fit(inputs(rows.matrix), rows.labels)
    np.testing.assert_allclose(
        models["lr"].log_odds(rows.matrix), peer.decision_function(inputs(rows.matrix)), atol=0.01
    )

    ideal = log_loss(later.labels, expit(truth))
    before = log_loss(later.labels, tuned.predictor.probabilities(later.matrix))
    after = log_loss(later.labels, models["best"].probabilities(later.matrix))
    assert ideal < after < before

    members = refit(list(tuning.shares), tuning, rows, config)
    average = sum(tuning.shares[name] * m.log_odds(later.matrix) for name, m in members.items())
    np.testing.assert_allclose(models["best"].log_odds(later.matrix), average, atol=1e-3)


@dataclass(frozen=True)
class Sine(Predictor):
    """A form of model that is neither a forest nor a linear layer, and its own learner."""

    FILE = "sine.json"
    intercept: float = 0.0

    def log_odds(self, matrix):
        return np.sin(matrix[:, 0]) + self.intercept

    def contributions(self, matrix):
        parts = np.zeros((len(matrix), matrix.shape[1] + 1))
        parts[:, 0], parts[:, -1] = np.sin(matrix[:, 0]), self.intercept
        return parts

    def save(self, folder):
        write_json(folder / self.FILE, self.intercept)

    @classmethod
    def load(cls, folder, features):
        return cls(read_json(folder / cls.FILE))

    def fit(self, train, validation, executor):
        return Fit(Sine(np.log(train.click_rate / (1 - train.click_rate)))).scored(validation)

    def with_choices(self, choices):
        return self


def test_another_form_of_model_is_averaged_refitted_and_saved(tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.LEARNERS, "sine_16", lambda base: Sine())
    monkeypatch.setitem(recipes.AVERAGES, "both", recipes.Average(("trees", "sine_16"), False))
    monkeypatch.setattr(forms, "FORMS", [*forms.FORMS, Sine])
    rows, _ = log_of(4000, 0)
    config, _, _, tuning = tune(rows, ["both"])
    models = refit(["best", "trees"], tuning, rows, config)
    models["best"].save(tmp_path)
    loaded = forms.load_predictor(tmp_path, FEATURES)
    sine = np.sin(rows.matrix[:, 0]) + np.log(rows.click_rate / (1 - rows.click_rate))
    expected = (models["trees"].log_odds(rows.matrix) + sine) / 2
    assert isinstance(loaded, Ensemble)
    np.testing.assert_allclose(loaded.probabilities(rows.matrix), expit(expected), rtol=1e-6)
    with pytest.raises(InputError, match="no trees to export"):
        as_lightgbm(loaded)


@pytest.fixture(scope="module")
def growing_column(tmp_path_factory):
    """A project whose one useful column has 60 categories, and three more in the last rows."""
    folder, rng = tmp_path_factory.mktemp("growing"), np.random.default_rng(0)
    site = np.r_[rng.integers(0, 60, 7500), rng.integers(0, 63, 500)]
    log = pd.DataFrame({"site": site, "noise": rng.normal(size=len(site))})
    log["click"] = (rng.random(len(log)) < expit(2 * np.sin(site) - 1)).astype(int)
    quick = {"features.effects": False, "best.recipes": ["trees"], "normalizations": ["standard"]}
    use_log(configure(folder, quick | {"trees.tuning": []}), log)
    declared = {"label": "click", "columns": {"site": "categorical", "noise": "numeric"}}
    declared["files"] = [str(folder / "log.parquet")]
    (folder / "conf/datasets/simulated.yaml").write_text(yaml.safe_dump(declared))
    return run_until(folder, "package"), log


def test_a_column_that_gains_categories_stays_in_the_shipped_forest(growing_column):
    folder, log = growing_column
    for name in ("backtest", "model", "hybrid"):
        p = load_model(folder / "artifacts" / name).predict_proba(log)[:, 1]
        assert roc_auc_score(log["click"], p) > 0.8, name


def test_packaging_stops_at_a_refit_that_is_clearly_worse(growing_column, monkeypatch):
    def blind(models, tuning, *arguments):
        trees = tuning.learners["trees"]
        forest = trees.forest.model_copy(update={"hidden": ("site",)})
        learners = tuning.learners | {"trees": trees.model_copy(update={"forest": forest})}
        return refit(models, tuning.model_copy(update={"learners": learners}), *arguments)

    monkeypatch.setattr(package, "refit", blind)
    with pytest.raises(InputError, match=r"not saved.*% higher than"):
        run_stages(growing_column[0], "package")
