import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from projects import edit, read, run_stages
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from leafclick import config, recalibrate
from leafclick.features.feature import Feature
from leafclick.sampling import SamplingConfig
from leafclick.schema import InputError
from leafclick.training.contender import ContenderConfig, fit_and_predict
from leafclick.training.data import TrainingData
from leafclick.training.rows import Rows

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(deployed, tmp_path):
    return shutil.copytree(deployed[0], tmp_path / "project")


def contend(folder, name, values=None):
    if values:
        (folder / f"conf/models/{name}.yaml").write_text(yaml.safe_dump(values))
    edit(folder / "params.yaml", {"contenders": [name]})
    run_stages(folder, "check", f"contender {name}", "evaluate")
    return pd.read_parquet(folder / "artifacts/predictions.parquet")[name]


def test_a_contender_is_fitted_on_our_sample_and_corrected_for_it(folder):
    p = contend(folder, "bayes", {"_target_": "sklearn.naive_bayes.GaussianNB"})
    data = TrainingData.load(folder / "artifacts/features")
    train = data.before_test.sampled(SamplingConfig(uniform_rate=1, negative_rate=0.5), 0)
    by_hand = make_pipeline(SimpleImputer(strategy="median"), GaussianNB())
    expected = by_hand.fit(train.matrix, train.labels).predict_proba(data.test.matrix)[:, 1]
    np.testing.assert_allclose(p, recalibrate(expected, 0.5), atol=1e-3)
    assert read(folder / "reports/metrics.json")["differences"]["best_vs_bayes"]["gain"] > 0


@pytest.mark.parametrize("name", ["hist_gradient_boosting", "catboost"])
def test_the_examples_run_and_beat_a_constant(folder, name):
    if name == "catboost":
        pytest.importorskip("catboost")
    edit(
        folder / f"conf/models/{name}.yaml",
        {"iterations" if name == "catboost" else "max_iter": 25},
    )
    contend(folder, name)
    models = read(folder / "reports/metrics.json")["models"]
    assert models[name]["ne"] < models["constant"]["ne"]


def test_counted_rows_weigh_as_their_impressions_and_a_run_repeats():
    features, x = [Feature("x", "contextual", "number")], np.array([[0], [1]], np.float32)
    rows = Rows(features, x, range(2), np.array([0.1, 0.75]), np.array([10.0, 4.0]))
    tree = ContenderConfig(_target_="sklearn.tree.DecisionTreeClassifier")
    np.testing.assert_allclose(
        fit_and_predict(tree, config.instantiate, rows, rows, 0), rows.labels
    )
    forest = ContenderConfig(_target_="sklearn.ensemble.RandomForestClassifier", n_estimators=20)
    runs = [fit_and_predict(forest, config.instantiate, rows, rows, s).tolist() for s in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("mine", {"_target_": "sklearn.nowhere.Thing"}, "mine.yaml.*nowhere"),
        ("mine", {"_target_": "sklearn.linear_model.Ridge"}, "no `predict_proba`"),
        ("mine", {"_target_": "sklearn.naive_bayes.GaussianNB", "depth": 3}, "mine.yaml.*depth"),
        (
            "mine",
            {"_target_": "sklearn.naive_bayes.GaussianNB", "priors": [1]},
            "mine.yaml.*priors",
        ),
        ("mine", {"max_iter": 3}, "mine.yaml: _target_"),
        ("absent", None, "no conf/models/absent.yaml"),
        ("best", None, "'best' is taken"),
        ("a b", None, "letters, digits"),
    ],
)
def test_a_fault_is_one_error_that_names_the_file(folder, name, values, message):
    with pytest.raises(InputError, match=message):
        contend(folder, name, values)
