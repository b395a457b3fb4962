"""The scores of text and vectors: what they learn, and what they must not have seen."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from leafclick.compute import THREADS
from leafclick.features.scorers import TextScorer
from leafclick.features.terms import SLOTS
from leafclick.linear.ridge import ridge_path
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.datasets.roles.text import ENCODING, spaced
from leafclick.logs.datasets.split import Split
from leafclick.training.scores import write_scored_log

ROWS = 4000
SPLIT = Split(by="rows", validation_start=2400, test_start=3200, rows=ROWS)
WEIGHTS = np.random.default_rng(0).normal(size=SLOTS).astype(np.float32)


def test_ridge_agrees_with_scikit_learn_given_a_free_intercept_for_each_group():
    rng = np.random.default_rng(0)
    inputs, rows = rng.normal(size=(60, 12)).astype(np.float32), rng.integers(0, 60, 200)
    groups, weights, targets = np.arange(200) // 10, rng.random(200), rng.normal(size=200)
    path = ridge_path(inputs, rows, targets, groups, weights, [1, 100])
    intercepts = 1e4 * np.eye(20)[groups]  # so large that the penalty does not reach them
    for penalty, ours in zip([1, 100], path, strict=True):
        peer = Ridge(penalty).fit(np.hstack([inputs[rows], intercepts]), targets, weights)
        np.testing.assert_allclose(ours, peer.coef_[:12], atol=1e-5)


@given(st.text("ab 東!", max_size=200).map(spaced).filter(bool))
def test_a_text_has_its_words_pairs_runs_and_length_as_terms(text):
    words, padded = text.split(), f" {text} "
    runs = [padded[at : at + n] for n in (2, 3, 4) for at in range(len(padded) - n + 1)]
    kinds = words, list(pairwise(["", *words, ""])), runs
    expected = [n / len(kind) ** 0.5 for kind in kinds for n in Counter(kind).values()]
    expected += [0.2] * min(len(text) // 8, 20)
    value = text.encode(ENCODING)
    inputs = TextScorer.inputs([value])
    assert TextScorer(WEIGHTS)([value]) == pytest.approx(inputs @ WEIGHTS, abs=1e-4)
    inputs.sum_duplicates()
    assert inputs.sum() == pytest.approx(sum(expected), rel=1e-5)
    assert len(expected) - 1 <= inputs.nnz <= len(expected)  # two terms may share a slot


def test_terms_keep_the_slots_that_saved_models_know():
    slots = TextScorer.inputs(["é".encode(ENCODING)]).indices.tolist()
    assert slots == [461452, 128572, 792475, 849572, 188796, 826232]


@pytest.fixture
def scores(tmp_path):
    def scores(log, role="text", **keys):
        log.to_parquet(file := tmp_path / "raw.parquet")
        dataset = Dataset(files=[file], label="click", columns={"x": role}, **keys)
        ingest(dataset, typed := tmp_path / "log.parquet")
        scored = tmp_path / "scored.parquet"
        write_scored_log(typed, dataset.meaning, SPLIT, "0s", scored, tmp_path, THREADS)
        return pq.read_table(scored)[f"x: {role} score"].to_numpy()

    return scores


def titled(letters="abcdefghijklmnopqrstuvwxyz", between=" "):
    """Every title is new, and its words decide its log-odds."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list(letters), 4)) for _ in range(40)])
    drawn = rng.integers(0, 40, (ROWS, 4))
    log_odds = rng.normal(0, 0.6, 40)[drawn].sum(axis=1)
    clicks = rng.random(ROWS) < 1 / (1 + np.exp(1 - log_odds))
    return pd.DataFrame({"x": list(map(between.join, words[drawn])), "click": clicks}), log_odds


@pytest.mark.parametrize(
    "script",
    [("абвгдежзиклмнопр", " "), ("東京天気新聞大学山川のはをカタ", ""), ("กขคงจฉชซญดตถทนบ", "")],
)
def test_new_texts_are_scored_by_their_words_in_any_script(scores, script):
    log, log_odds = titled(*script)
    assert np.corrcoef(scores(log)[SPLIT.test], log_odds[SPLIT.test])[0, 1] > 0.8


def test_a_label_changes_no_score_of_its_own_row_or_an_earlier_one(scores):
    log, _ = titled()
    before = scores(log)
    for row in (700, 2399):
        after = scores(log.assign(click=log["click"] ^ (log.index == row)))
        np.testing.assert_array_equal(after[: row + 1], before[: row + 1])
        assert (after != before).any()


def test_test_labels_change_no_score_and_not_the_measured_scorer(scores, tmp_path):
    def outcome(log):
        found = scores(log).tobytes()
        return found, *(
            (tmp_path / name / "scorer0.npz").read_bytes() for name in ("test_start", "log_end")
        )

    log, _ = titled()
    before = outcome(log)
    after = outcome(log.assign(click=log["click"] ^ (log.index >= SPLIT.test_start)))
    assert before[:2] == after[:2] and before[2] != after[2]


def test_labels_within_the_lag_are_not_known_yet(scores):
    log, _ = titled()
    flipped = log.assign(click=log["click"] ^ log.index.isin(range(3140, 3200)))
    np.testing.assert_array_equal(scores(log, lag="60s"), scores(flipped, lag="60s"))


def test_shuffled_text_and_random_vectors_score_zero_and_stay_missing(scores, caplog):
    (log, _), rng = titled(), np.random.default_rng(1)
    shuffled = log.assign(x=rng.permutation(log["x"].where(log.index > 0)))
    np.testing.assert_array_equal(scores(shuffled), np.where(shuffled["x"].isna(), np.nan, 0))
    assert not scores(log.assign(x=list(rng.normal(size=(ROWS, 64)))), "vector").any()
    assert "'x' did not predict later clicks" in caplog.text


def test_a_vectors_scale_and_offset_do_not_matter(scores):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(ROWS, 32))
    log = pd.DataFrame({"click": rng.random(ROWS) < 1 / (1 + np.exp(1 - vectors[:, 0]))})
    plain = scores(log.assign(x=list(vectors)), "vector")
    assert np.corrcoef(plain[SPLIT.test], vectors[SPLIT.test, 0])[0, 1] > 0.9
    moved = scores(log.assign(x=list(1000 * vectors + 5000)), "vector")
    np.testing.assert_allclose(moved, plain, atol=1e-3)


def test_arms_are_compared_within_their_test_where_the_tests_mislead(scores):
    """`wow` doubles an arm's clicks, but is mostly tried on stories that get few."""
    rng, test = np.random.default_rng(0), np.arange(ROWS) // 4
    is_dull = rng.random(ROWS // 4)[test] < 0.5
    has_wow = rng.random(ROWS) < np.where(is_dull, 0.8, 0.2)
    titles = titled()[0]["x"] + np.where(has_wow, " wow", " the")
    clicks = rng.poisson(np.where(is_dull, 10, 100) * (1 + has_wow))
    log = pd.DataFrame({"x": titles, "test": test, "shown": 3000, "click": clicks})

    def gap(**keys):
        found, wow = scores(log, impressions="shown", **keys)[SPLIT.test], has_wow[SPLIT.test]
        return found[wow].mean() - found[~wow].mean()

    assert gap() < 0 and gap(slate="test") == pytest.approx(np.log(2), abs=0.15)
