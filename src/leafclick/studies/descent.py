"""Full-batch gradient descent on logistic regression, at many fixed learning rates at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler, Variant, fit_scaler
from leafclick.jit import njit
from leafclick.linear.simd import LANES, broadcast, load, store
from leafclick.schema import Array

SETTLING = 5  # the last steps, over which the loss of a converging run does not rise
DECADES = 4  # of rates to search, upward from the largest that is certain to converge


class Problem(NamedTuple):
    features: Sequence[Feature]
    x: Array
    y: Array
    test_x: Array
    test_y: Array
    weights: Array | None = None
    test_weights: Array | None = None
    start: float = 0.0  # coefficients start at random below this


class Descent(NamedTuple):
    rates: Array
    losses: Array  # training loss, (checkpoints, rates)
    accuracy: Array  # on the test rows, per rate
    converges: Array  # per rate: the loss ends below its start, and is no longer rising and falling

    @property
    def lowest_loss(self) -> float:
        return float(self.losses[-1].min())

    @property
    def largest_rate(self) -> float:
        return float(self.rates[self.converges].max(initial=self.rates.min()))


def cancer_problem(rng: np.random.Generator) -> Problem:
    """scikit-learn's breast cancer data, split 80/20 at random."""
    from sklearn.datasets import load_breast_cancer

    x, y = load_breast_cancer(return_X_y=True)
    train, test = np.split(rng.permutation(len(y)), [len(y) * 4 // 5])
    features = [Feature(str(j), "contextual", "number") for j in range(x.shape[1])]
    return Problem(features, x[train], y[train], x[test], y[test], start=0.001)


def checkpoints(steps: int) -> list[int]:
    return np.unique(np.geomspace(1, steps, 12).round().astype(int)).tolist()


def descend(
    problem: Problem,
    variant: Variant,
    rates: Sequence[float],
    steps: int,
    rng: np.random.Generator,
    search: bool = False,
) -> Descent:
    """Descend on inputs scaled by the training rows.

    `search` adds, after `rates`, powers of ten that suit these inputs. No one grid would be fair
    to both raw and scaled inputs, whose usable rates can lie twelve orders of magnitude apart.
    """
    scaler = fit_scaler(problem.x, problem.features, variant)
    x, y = _inputs(scaler, problem.x), problem.y.astype(float)
    share = np.ones(len(y)) if problem.weights is None else problem.weights
    share = share / share.sum()
    more = [rate for rate in _suitable_rates(x, share) if rate not in rates] if search else []
    tried, scores, gradients = np.array([*rates, *more]), _product(x.T), _product(x)
    coefficients = np.tile(problem.start * rng.random(x.shape[1]), (len(tried), 1))
    score, kept = scores(coefficients), checkpoints(steps)
    last, sign = range(max(0, steps - SETTLING), steps + 1), 2 * y - 1
    losses, stride = {0: _loss(score, y, share)}, np.outer(tried, share / 2)
    for step in range(1, steps + 1):
        coefficients += gradients(stride * (sign - np.tanh(0.5 * score)))  # = 2 (y - p)
        score = scores(coefficients)
        if step in kept or step in last:
            losses[step] = _loss(score, y, share)
    settled = (np.diff([losses[step] for step in last], axis=0) <= 1e-12).all(axis=0)
    clicks = _inputs(scaler, problem.test_x) @ coefficients.T > 0
    right = np.where(clicks, problem.test_y[:, None], 1 - problem.test_y[:, None])
    accuracy = np.average(right, axis=0, weights=problem.test_weights)
    curve = np.array([losses[step] for step in kept])
    return Descent(tried, curve, accuracy, settled & (losses[steps] < losses[0]))


def _loss(score: Array, y: Array, share: Array) -> Array:
    return (np.logaddexp(0, score) - y * score) @ share


def _suitable_rates(x: Array, share: Array) -> list[float]:
    """Descent converges at any rate under 2 / L, where L bounds the loss's curvature."""
    curvature = np.linalg.eigvalsh((x.T * share) @ x)[-1] / 4
    lowest = int(np.floor(np.log10(2 / curvature)))
    return [float(f"1e{lowest + k}") for k in range(DECADES)]


def _inputs(scaler: Scaler, matrix: Array) -> Array:
    """The scaled numeric features and a constant. These few rows can afford one-hot bins."""
    values = np.column_stack([scaler.transform(matrix), np.ones(len(matrix))])
    if scaler.widths is None:
        return values
    widths = np.append(scaler.widths, 2)
    active = (values + np.cumsum(widths) - widths).astype(int)
    rows = np.arange(len(values) + 1) * len(widths)
    return sparse.csr_array(
        (np.ones(active.size), active.ravel(), rows), (len(values), widths.sum())
    )


def _product(matrix: Array) -> Callable[[Array], Array]:
    """`vectors @ matrix`, for a few vectors. A sparse matrix holds only ones."""
    if not sparse.issparse(matrix):
        rows = np.ascontiguousarray(matrix)
        return lambda vectors: vectors @ rows
    ones = sparse.csc_array(matrix)
    return partial(_column_sums, ones.indptr.astype(np.uint32), ones.indices.astype(np.uint32))


@njit(cache=True, nogil=True)
def _column_sums(starts: Array, rows: Array, vectors: Array) -> Array:
    """Each vector has a lane, which is several times as quick as SciPy's loop over them."""
    out = np.empty((len(vectors), len(starts) - 1))
    table, sums = np.zeros((vectors.shape[1], LANES)), np.empty((out.shape[1], LANES))
    for first in range(0, len(vectors), LANES):
        lanes = range(min(LANES, len(vectors) - first))
        for lane in lanes:
            for i in range(len(table)):
                table[i, lane] = vectors[first + lane, i]
        for j in range(len(sums)):
            total = broadcast(0.0)
            for k in range(starts[j], starts[j + 1]):
                total = total + load(table, LANES * rows[k])
            store(sums, LANES * j, total)
        for lane in lanes:
            for j in range(len(sums)):
                out[first + lane, j] = sums[j, lane]
    return out
