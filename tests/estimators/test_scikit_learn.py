import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from leafclick import (
    BatchLogistic,
    BayesianProbit,
    HybridClassifier,
    LeafEncoder,
    OnlineLogistic,
    calibration,
)


@parametrize_with_checks(
    [
        LeafEncoder(max_trees=10),
        HybridClassifier(max_trees=10, C=0.1),
        BatchLogistic(),
        OnlineLogistic(),
        BayesianProbit(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def clicks():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"bid": rng.normal(size=30_000), "<site>": rng.choice(list("abc"), 30_000)})
    return x, (rng.random(len(x)) < expit(x["bid"] + 2 * (x["<site>"] == "a") - 4)).astype(int)


def test_the_hybrid_equals_the_usual_recipe(clicks):
    x, y = clicks[0][["bid"]].to_numpy(), clicks[1]
    booster = lgb.train(
        {"objective": "binary", "num_leaves": 12, "verbosity": -1}, lgb.Dataset(x, y), 10
    )
    leaves = LeafEncoder.from_booster(booster).transform(x)
    usual = (
        LogisticRegression(C=0.01, tol=1e-10, max_iter=1000).fit(leaves, y).predict_proba(leaves)
    )
    ours = HybridClassifier(max_trees=10, C=0.01).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(ours, usual, atol=1e-3)


def test_estimators_work_in_a_pipeline_under_grid_search(clicks):
    x, y = clicks
    pipelines = {
        "hybridclassifier__C": make_pipeline(HybridClassifier(max_trees=5)),
        "logisticregression__C": make_pipeline(LeafEncoder(max_trees=5), LogisticRegression()),
        "batchlogistic__C": make_pipeline(
            FunctionTransformer(LeafEncoder(max_trees=5).fit(x, y).apply), BatchLogistic()
        ),
    }
    for key, pipeline in pipelines.items():
        search = GridSearchCV(pipeline, {key: [1e-8, 0.1]}, scoring="neg_log_loss", cv=2).fit(x, y)
        assert search.best_params_ == {key: 0.1}


def test_columns_are_matched_by_name_and_new_categories_alias_none(clicks):
    model = HybridClassifier(max_trees=20).fit(*clicks)
    rows = pd.DataFrame({"bid": 0.0, "<site>": ["a", "c", "z", None]})
    a, c, unseen, missing = p = model.predict_proba(rows)[:, 1]
    assert a > 3 * c and unseen == missing != a
    np.testing.assert_array_equal(model.predict_proba(rows.iloc[:, ::-1])[:, 1], p)
    with pytest.raises(ValueError, match="<site>"):
        model.predict_proba(rows[["bid"]])


def test_negative_sampling_is_corrected(clicks):
    x, y = clicks
    p = HybridClassifier(max_trees=20, C=0.1, negative_rate=0.1).fit(x, y).predict_proba(x)[:, 1]
    assert calibration(y, p) == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match="negative_rate"):
        HybridClassifier(negative_rate=0).fit(x, y)


@pytest.mark.parametrize("key", ["is_unbalance", "scale_pos_weight", "neg_bagging_fraction"])
def test_reweighting_is_refused(clicks, key):
    with pytest.raises(ValueError, match=f"{key}.*negative_rate"):
        HybridClassifier(tree_params={key: 1}).fit(*clicks)


def test_a_tree_setting_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="not patience"):
        LeafEncoder(tree_params={"patience": 5}).fit([[0], [1]], [0, 1])
