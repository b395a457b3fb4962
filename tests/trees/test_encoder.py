import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick import LeafEncoder, compute
from leafclick.trees import encoder
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble, joined

ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-36, -1e-36, 1e-35, -0.5, -1, 2.5, 1e12, 5000]


def train(x, y, rounds=12, categorical="auto", **params):
    loose = {"min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1, "num_threads": 1}
    params = {"objective": "binary", "verbosity": -1, "num_leaves": 12} | loose | params
    return lgb.train(params, lgb.Dataset(x, y, categorical_feature=categorical), rounds)


def table(rng, rows=600, missing=0.1):
    x = rng.normal(size=(rows, 5))
    x[:, 1] = x[:, 1].round()
    x[:, 3], x[:, 4] = rng.integers(0, 70, rows), rng.integers(0, 3, rows)
    y = rng.random(rows) < 1 / (1 + np.exp(-x[:, 0] * x[:, 1] - x[:, 3] % 3 + x[:, 4]))
    x[rng.random(x.shape) < missing] = np.nan
    return x, y


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    missing=st.sampled_from([0, 0.15]),
    handling=st.sampled_from([{}, {"zero_as_missing": True}, {"use_missing": False}]),
    leaves=st.integers(2, 40),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_codes_and_scores_equal_lightgbm(seed, missing, handling, leaves, dtype):
    rng = np.random.default_rng(seed)
    x, y = table(rng, missing=missing)
    booster = train(x, y, categorical=[3, 4], num_leaves=leaves, **handling)
    forest = TreeEnsemble(booster.model_to_string())
    cuts = np.array([split.test.threshold for tree in forest.trees for split in tree.splits])
    edges = np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), ODD * len(cuts)]
    with np.errstate(over="ignore"):
        probe = np.where(rng.random(x.shape) < 0.4, rng.choice(edges, x.shape), x).astype(dtype)
    ours = Encoder(forest)
    np.testing.assert_array_equal(ours.encode(probe), booster.predict(probe, pred_leaf=True))
    scores = ours.score(probe, forest.values)
    np.testing.assert_allclose(scores, booster.predict(probe, raw_score=True), atol=1e-12)
    alone = [ours.score(probe[i : i + 1], forest.values)[0] for i in range(100)]
    np.testing.assert_array_equal(alone, scores[:100])


def test_codes_are_bytes_until_a_tree_needs_more():
    x, y = table(np.random.default_rng(0), rows=5000)
    for leaves, dtype in ((256, np.uint8), (300, np.uint16)):
        booster = train(x, y, 2, num_leaves=leaves)
        codes = LeafEncoder.from_booster(booster).apply(x)
        assert (codes.dtype, codes.max()) == (dtype, leaves - 1)
        np.testing.assert_array_equal(codes, booster.predict(x, pred_leaf=True))


def test_widths_come_from_the_fitted_trees():
    x, y = np.ones((50, 2)), np.arange(50) % 2
    assert LeafEncoder(max_trees=10).fit(x, y).transform(x).shape == (50, 1)
    x, y = table(np.random.default_rng(1))
    booster = train(x, y, 30, min_gain_to_split=3)
    sizes = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
    assert len(set(sizes)) > 1
    expected = np.hstack(
        [np.eye(n)[c] for n, c in zip(sizes, booster.predict(x, pred_leaf=True).T, strict=True)]
    )
    np.testing.assert_array_equal(
        LeafEncoder.from_booster(booster).transform(x).toarray(), expected
    )


def test_chunks_and_threads_change_nothing(monkeypatch):
    x, y = table(np.random.default_rng(2), rows=3000)
    ours = LeafEncoder.from_booster(train(x, y))
    whole = ours.apply(x)
    monkeypatch.setattr(encoder, "TASK", 77)
    with compute.limited(cores=3):
        np.testing.assert_array_equal(ours.apply(x), whole)


@pytest.mark.slow
def test_more_than_two_billion_leaf_cells():
    x, y = table(np.random.default_rng(3), rows=1000)
    booster = train(x[:, :1], y, 1100, num_leaves=2)
    many = np.tile(x[:, :1], (2000, 1))
    codes = LeafEncoder.from_booster(booster).apply(many)
    assert codes.size > 2**31
    np.testing.assert_array_equal(codes[-1000:], booster.predict(x[:, :1], pred_leaf=True))


def test_frames_with_categories_are_read_as_the_booster_reads_them():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(
        {"n": rng.integers(0, 9, 400), "c": pd.Categorical(rng.choice(list("abcdef"), 400))}
    )
    booster = train(frame, frame["c"].isin(["a", "e"]) ^ (frame["n"] > 6))
    later = pd.DataFrame({"n": [1, 8, 2, 3], "c": pd.Categorical(["e", "z", None, "b"])})
    expected = booster.predict(later, pred_leaf=True)
    np.testing.assert_array_equal(LeafEncoder.from_booster(booster).apply(later), expected)


def test_prefixes_and_gains_equal_lightgbm():
    x, y = table(np.random.default_rng(5))
    booster = train(x, y)
    forest = TreeEnsemble(booster.model_to_string())
    prefix = lgb.Booster(model_str=forest.first(5).text)
    np.testing.assert_array_equal(prefix.predict(x), booster.predict(x, num_iteration=5))
    sizes = [line for line in booster.model_to_string(5).splitlines() if "tree_sizes" in line]
    assert sizes[0] in forest.first(5).text.splitlines()  # lleaves reads no file without them
    np.testing.assert_allclose(forest.gains(), booster.feature_importance("gain"), rtol=1e-5)


def test_the_wrong_number_of_columns_is_refused():
    x, y = table(np.random.default_rng(6))
    with pytest.raises(ValueError, match="expect 5 columns"):
        LeafEncoder.from_booster(train(x, y)).apply(x[:, :4])


def test_joined_forests_score_as_the_sum_of_their_parts_in_lightgbm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    y = x[:, 0] + x[:, 1] * x[:, 2] > 0
    settings = ({"objective": "binary", "num_leaves": n, "verbosity": -1} for n in (3, 9))
    parts = [lgb.train(params, lgb.Dataset(x, y), 4) for params in settings]
    whole = joined([TreeEnsemble(part.model_to_string()) for part in parts])
    expected = sum(part.predict(x, raw_score=True) for part in parts)
    np.testing.assert_allclose(
        lgb.Booster(model_str=whole.text).predict(x, raw_score=True), expected
    )
    np.testing.assert_allclose(Encoder(whole).score(x, whole.values), expected)
