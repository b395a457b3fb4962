import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from leafclick import BatchLogistic, LeafEncoder, compute
from leafclick.linear import design
from leafclick.linear.batch import LogLoss, Solver
from leafclick.linear.coordinates import Covariance
from leafclick.linear.design import Block, Design


def one_hot(block):
    if block.widths is None:
        return sparse.csr_array(block.values.astype(float))
    return OneHotEncoder(categories=[np.arange(w) for w in block.widths]).fit_transform(
        block.values
    )


def objective(x, y, weights, intercept, c):
    score = x @ weights + intercept
    return (np.logaddexp(0, score) - y * score).sum() + (weights**2 / c).sum() / 2


def reference(x, y, c, **options):
    return LogisticRegression(C=c, solver="newton-cholesky", tol=1e-12, **options).fit(x, y)


@pytest.fixture(scope="module")
def leaves():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 6))
    y = (rng.random(6000) < expit(x[:, 0] * x[:, 1] + x[:, 2] - 2)).astype(int)
    encoder = LeafEncoder(max_trees=40).fit(x, y)
    return encoder.apply(x), encoder.transform(x), y


@settings(max_examples=40)
@given(
    widths=st.lists(st.sampled_from([1, 2, 3, 12, 300, 70_000]), min_size=1, max_size=14),
    rows=st.sampled_from([1, 50, 9000]),
    numbers=st.integers(0, 3),
)
def test_products_equal_those_of_the_one_hot_matrix(widths, rows, numbers):
    rng = np.random.default_rng(0)
    blocks = [Block(rng.integers(0, widths, (rows, len(widths))), np.array(widths))]
    blocks[:0] = [Block(rng.normal(size=(rows, numbers)))] if numbers else []
    matrix, ours = sparse.hstack([one_hot(block) for block in blocks]), Design(blocks)
    w, r = rng.normal(size=matrix.shape[1]), rng.normal(size=rows)
    np.testing.assert_allclose(ours.times(w), matrix @ w, atol=1e-9)
    np.testing.assert_allclose(ours.transposed_times(r), matrix.T @ r, atol=1e-9)


@pytest.mark.parametrize("c", [0.0001, 0.01, 1, 30])
def test_it_reaches_the_objective_of_scikit_learn(leaves, c):
    codes, x, y = leaves
    ours, theirs = BatchLogistic(C=c).fit(codes, y), reference(x, y, c)
    reached, least = (objective(x, y, m.coef_[0], m.intercept_[0], c) for m in (ours, theirs))
    assert reached == pytest.approx(least, rel=1e-6)
    np.testing.assert_allclose(ours.predict_proba(codes), theirs.predict_proba(x), atol=0.01)


def test_a_penalty_per_group_equals_rescaling_the_columns(leaves):
    codes, _, y = leaves
    numbers = np.random.default_rng(1).normal([0, 500], [1, 100], (len(y), 2)) + y[:, None]
    blocks = [Block(codes[:, :8], np.full(8, 12)), Block(numbers)]
    c, x = np.repeat([0.01, 2.0], [96, 2]), sparse.hstack([one_hot(b) for b in blocks])
    ours = Solver(LogLoss(blocks, y)).solve(c)
    theirs = reference(x @ sparse.diags_array(np.sqrt(c)), y, 1)
    least = objective(x, y, theirs.coef_[0] * np.sqrt(c), theirs.intercept_[0], c)
    assert objective(x, y, ours.weights, ours.intercept, c) == pytest.approx(least, rel=1e-6)


def test_a_samples_covariance_leads_to_the_same_minimum_in_fewer_passes(leaves):
    codes, _, y = leaves
    rng = np.random.default_rng(1)
    fields = np.column_stack([codes[:, :20], rng.integers(0, 100, len(y))])
    blocks = [Block(fields, fields.max(axis=0) + 1), Block(rng.normal(500, 100, (len(y), 1)))]
    x, loss = sparse.hstack([one_hot(block) for block in blocks]), LogLoss(blocks, y)
    sample = Covariance.of([block[::2] for block in blocks], None)
    plain, whitened, theirs = (
        Solver(loss).solve(1),
        Solver(loss, sample).solve(1),
        reference(x, y, 1),
    )
    least = objective(x, y, theirs.coef_[0], theirs.intercept_[0], 1)
    assert objective(x, y, whitened.weights, whitened.intercept, 1) == pytest.approx(
        least, rel=1e-6
    )
    assert len(whitened.curve) < len(plain.curve) / 2


def test_a_prior_is_what_the_weights_shrink_toward(leaves):
    codes, x, y = leaves
    prior = np.random.default_rng(2).normal(0, 0.1, x.shape[1])
    found = Solver(LogLoss([Block(codes, codes.max(axis=0) + 1)], y)).solve(0.01, prior)
    pull = x.T @ (y - expit(x @ found.weights + found.intercept))
    np.testing.assert_allclose(found.weights - prior, 0.01 * pull, atol=1e-3)


def test_the_thread_count_changes_no_bit(leaves, monkeypatch):
    codes, _, y = leaves
    monkeypatch.setattr(design, "SMALL", 0)
    fits = []
    for cores in (1, 3):
        with compute.limited(cores):
            fits.append(BatchLogistic(C=0.01).fit(codes, y).coef_)
    np.testing.assert_array_equal(*fits)


def test_an_unseen_code_has_no_weight():
    model = BatchLogistic().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 1, 0, 1])
    expected = expit(model.intercept_[0] + model.coef_[0, 3])
    assert model.predict_proba([[10**12, 1]])[0, 1] == pytest.approx(expected)
