"""Full-batch gradient descent on logistic regression, at many fixed learning rates at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler, Variant, fit_scaler
from leafclick.jit import njit
from leafclick.linear.simd import LANES, broadcast, load, store
from leafclick.schema import Array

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
    largest_rate: float | None  # that converges, if it was searched for

    @property
    def lowest_loss(self) -> float:
        return float(self.losses[-1].min())


def cancer_problem(rng: np.random.Generator) -> Problem:
    """scikit-learn's breast cancer data, split 80/20 at random."""
    x, y = _cancer_data()
    train, test = np.split(rng.permutation(len(y)), [len(y) * 4 // 5])
    features = [Feature(str(j), "contextual", "number") for j in range(x.shape[1])]
    return Problem(features, x[train], y[train], x[test], y[test], start=0.001)


@cache
def _cancer_data() -> tuple[Array, Array]:
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer(return_X_y=True)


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
    suitable = _suitable_rates(x, share) if search else []
    tried = np.array([*rates, *(rate for rate in suitable if rate not in rates)])
    start: Array = problem.start * rng.random(size=int(x.shape[1]))
    kept, losses = checkpoints(steps), []
    for step, coefficients in enumerate(_iterates(x, y, share, start, tried)):
        if step in kept:
            losses.append(_loss((x @ coefficients.T).T, y, share))
        if step == steps:
            break
    clicks = _inputs(scaler, problem.test_x) @ coefficients.T > 0
    right = np.where(clicks, problem.test_y[:, None], 1 - problem.test_y[:, None])
    accuracy = np.average(right, axis=0, weights=problem.test_weights)
    largest_rate = None
    if search:
        [safely_reached] = coefficients[tried == suitable[0]]
        largest_rate = _largest_stable_rate(x, share, expit(x @ safely_reached))
    return Descent(tried, np.array(losses), accuracy, largest_rate)


def _iterates(x: Array, y: Array, share: Array, start: Array, rates: Array) -> Iterator[Array]:
    """The coefficients at the start and after each step, with a row for each rate.

    On dense inputs that cannot overflow it, single precision finds the gradient in half the time.
    The coefficients stay in double precision, which the steps of a small rate need.
    """
    precision = np.float64 if sparse.issparse(x) or abs(x).max() > 1e12 else np.float32
    x, y, share = (array.astype(precision) for array in (x, y, share))
    times_x_transposed, times_x = _product(x.T), _product(x)
    coefficients = np.tile(start, (len(rates), 1))
    while True:
        yield coefficients
        scores = times_x_transposed(coefficients.astype(precision))
        with np.errstate(over="ignore"):  # NumPy's `exp` is several times as quick as `expit`
            p = 1 / (1 + np.exp(-scores))
        coefficients = coefficients + rates[:, None] * times_x(share * (y - p))


def _loss(score: Array, y: Array, share: Array) -> Array:
    return (np.logaddexp(0, score) - y * score) @ share


def _suitable_rates(x: Array, share: Array) -> list[float]:
    """The first is certain to converge, since the loss curves most where every `p` is a half."""
    lowest = int(np.floor(np.log10(_largest_stable_rate(x, share, p=0.5))))
    return [float(f"1e{lowest + k}") for k in range(DECADES)]


def _largest_stable_rate(x: Array, share: Array, p: Array | float) -> float:
    """2 / the loss's largest curvature, where the predictions are `p`. A longer step overshoots.

    Trying rates would not measure it: past this one descent is chaotic, and whether a run happens
    to end well is a matter of rounding.
    """
    hessian = (x.T * (share * p * (1 - p))) @ x
    return float(2 / np.linalg.eigvalsh(hessian)[-1])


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
    """For each vector and each column of a sparse matrix, the vector's sum over the column's rows.

    Each vector has a SIMD lane. With SciPy's product or a plain loop, this takes three to four
    times as long, and the whole normalization study nearly twice as long.
    """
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
