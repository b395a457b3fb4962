from contextlib import contextmanager
from decimal import Decimal

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from leafclick import (
    BatchLogistic,
    BayesianProbit,
    HybridClassifier,
    LeafEncoder,
    OnlineLogistic,
    calibration,
    compute,
)


def excused(estimator):
    """Weights are compared with repeated rows and with LogisticRegression in tests of our own."""
    reason = "it passes fractions as codes, and shuffles rows that are learnt from in order"
    on_codes = estimator.__sklearn_tags__().input_tags.categorical
    return {"check_sample_weight_equivalence_on_dense_data": reason} if on_codes else {}


@parametrize_with_checks(
    [
        LeafEncoder(max_trees=10),
        HybridClassifier(max_trees=10, C=0.1),
        BatchLogistic(),
        OnlineLogistic(),
        BayesianProbit(),
    ],
    expected_failed_checks=excused,
    xfail_strict=True,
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


@pytest.fixture(scope="module")
def few(clicks):
    return clicks[0][:3000], clicks[1][:3000]


def scores(x, y, rows=None):
    return HybridClassifier(max_trees=5, C=1).fit(x, y).predict_proba(x if rows is None else rows)


@pytest.mark.parametrize("names", [[1, 0], [7, 3], [("a", 1), ("a", 0)]])
def test_a_column_name_is_never_taken_for_its_position(few, names):
    x, y = few
    renamed = x.set_axis(names, axis=1)
    np.testing.assert_array_equal(scores(renamed, y), scores(x, y))
    np.testing.assert_array_equal(scores(renamed, y, renamed.iloc[:, ::-1]), scores(x, y))


@pytest.mark.parametrize("held_as", ["object", "Float64", "double[pyarrow]", Decimal])
def test_numbers_are_numeric_whatever_holds_them(few, held_as):
    x, y = few[0].assign(bid=few[0]["bid"].mask(few[0].index % 9 == 0)), few[1]
    if held_as is Decimal:
        bids = [pd.NA if np.isnan(bid) else Decimal(bid) for bid in x["bid"]]
    else:
        bids = x["bid"].astype(held_as)
    np.testing.assert_array_equal(scores(x.assign(bid=bids), y), scores(x, y))
    np.testing.assert_array_equal(scores(x, y, x.assign(bid=bids)), scores(x, y))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("ids", [["30", "20", "10"], [30, 20, 10]])
def test_categories_score_the_same_in_an_array_and_are_refused_as_another_type(few, ids):
    x, y = few
    x = x.assign(
        **{"<site>": x["<site>"].map(dict(zip("abc", ids, strict=True))).astype("category")}
    )
    for rows in (x.to_numpy(), x.to_numpy().tolist()):
        np.testing.assert_array_equal(scores(x, y, rows), scores(x, y))
    other = x.astype({"<site>": int if isinstance(ids[0], str) else str})
    booster = lgb.train({"verbosity": -1}, lgb.Dataset(x.set_axis(["a", "b"], axis=1), y), 2)
    with pytest.raises(ValueError, match=r"<site>.*Convert it"):
        scores(x, y, other)
    with pytest.raises(ValueError, match=r"<site>.*Convert it"):
        LeafEncoder.from_booster(booster).apply(other.astype({"<site>": "category"}))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_ids_that_floats_have_rounded_are_refused(few):
    x = pd.DataFrame({"id": pd.Categorical(2**60 + few[0].index % 3)})
    with pytest.raises(ValueError, match="rounded"):
        scores(x, few[1], x.to_numpy(float))


def test_a_booster_is_kept_through_fit_and_clone(few):
    x, y = few[0][["bid"]].to_numpy(), few[1]
    booster = lgb.train({"objective": "binary", "verbosity": -1}, lgb.Dataset(x[:999], y[:999]), 3)
    pipeline = clone(make_pipeline(LeafEncoder.from_booster(booster), LogisticRegression()))
    leaves = pipeline.fit(x, y)[0].apply(x)
    np.testing.assert_array_equal(leaves, booster.predict(x, pred_leaf=True))
    assert not hasattr(clone(LeafEncoder(max_trees=2).fit(x, y)), "n_leaves_")


@pytest.mark.parametrize("linear", [BatchLogistic(), OnlineLogistic(), BayesianProbit()], ids=repr)
def test_a_one_hot_matrix_is_learnt_as_its_codes(few, linear, tmp_path):
    x, y = few
    encoder = make_pipeline(LeafEncoder(max_trees=5), clone(linear)).fit(x, y)[0]
    codes, one_hot = encoder.apply(x), encoder.transform(x)
    expected = clone(linear).fit(codes[:80], y[:80]).predict_proba(codes)
    model = clone(linear).fit(one_hot[:80], y[:80])  # some leaves are still unseen
    if hasattr(model, "save"):
        model.save(tmp_path / "state")
        model = model.load(tmp_path / "state")
    for rows in (one_hot, one_hot.tocsc(), one_hot.toarray()):
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-4)
    with pytest.raises(ValueError, match="must be one-hot"):
        model.predict_proba(2 * one_hot)


def test_batch_logistic_equals_logistic_regression_after_a_one_hot_encoder(few):
    x, y = few[0].round(), few[1]
    ours, theirs = (
        make_pipeline(OneHotEncoder(), linear).fit(x, y)[1].coef_
        for linear in (BatchLogistic(), LogisticRegression(tol=1e-10, max_iter=1000))
    )
    np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng, np.int64])
def test_random_state_may_be_a_generator(few, generator):
    first, same, other = (
        HybridClassifier(max_trees=2, negative_rate=0.5, random_state=generator(seed)).fit(*few)
        for seed in (0, 0, 1)
    )
    assert first.intercept_ == same.intercept_ != other.intercept_


def test_parameters_set_between_two_batches_apply():
    sgd = OnlineLogistic("constant", alpha=1).partial_fit([[0]], [1])
    assert sgd.set_params(alpha=4).partial_fit([[1]], [1]).coef_.tolist() == [[0.5, 2]]
    with pytest.raises(ValueError, match="cannot continue"):
        sgd.set_params(schedule="per_coordinate").partial_fit([[1]], [1])
    probit = BayesianProbit(fit_intercept=False).partial_fit([[1]], [1])
    changed = {"beta": 2, "prior_variance": 5}
    probit.set_params(**changed).partial_fit([[0]], [1])
    assert probit.coef_[0, 0] == clone(probit).fit([[0]], [1]).coef_[0, 0]
    with pytest.raises(ValueError, match="fit_intercept"):
        probit.set_params(fit_intercept=True).partial_fit([[0]], [1])


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 5), (-1, 5), (-2, 4), (1, 1), (3, 3)])
@pytest.mark.parametrize("kind", [LeafEncoder, HybridClassifier, BatchLogistic, OnlineLogistic])
def test_n_jobs_limits_the_threads_of_that_estimator_alone(monkeypatch, kind, n_jobs, expected):
    seen, limited = [], compute.limited

    @contextmanager
    def watched(*limits):
        with limited(*limits):
            seen.append(compute.threads())
            yield

    monkeypatch.setattr(compute, "_cores", lambda: 5)
    monkeypatch.setattr(compute, "limited", watched)
    kind(n_jobs=n_jobs).fit([[0], [1]], [0, 1])
    assert seen[0] == expected and compute.threads() == 5


def test_weighted_fits_equal_weighted_logistic_regression(clicks):
    x, y = clicks
    kept = (y == 1) | (y.index % 10 == 0)
    sample, weights = (x[kept], y[kept]), np.where(y[kept], 1, 10)
    hybrid = HybridClassifier(max_trees=5, max_leaves=4, C=0.1).fit(*sample, sample_weight=weights)
    p = hybrid.predict_proba(sample[0])[:, 1]
    assert calibration(sample[1], p, sample_weight=weights) == pytest.approx(1, abs=0.001)
    encoder = LeafEncoder(max_trees=5, max_leaves=4).fit(*sample, sample_weight=weights)
    leaves = encoder.transform(sample[0])
    for linear in (LogisticRegression(C=0.1, tol=1e-10, max_iter=1000), BatchLogistic(C=0.1)):
        p = linear.fit(leaves, sample[1], sample_weight=weights).predict_proba(encoder.transform(x))
        np.testing.assert_allclose(p, hybrid.predict_proba(x), atol=2e-3)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [1], [0, 0], [0, 1]])
@pytest.mark.parametrize("kind", [HybridClassifier, BatchLogistic, BayesianProbit])
def test_impossible_weights_are_refused(kind, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        kind().fit([[0], [1]], [0, 1], sample_weight=weights)
