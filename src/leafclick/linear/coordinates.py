"""The optimizer's preconditioner. It changes how fast the minimum is reached, not where it is."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from leafclick.linear.design import Block
from leafclick.schema import Array
from leafclick.storage import chunks

NARROW = 64  # codes in a field
MOST_WHITENED = 4096  # columns; the factorization is cubic in them


class Moments(NamedTuple):
    """Sums over rows that shape the optimizer's coordinates. They add up across partitions."""

    rows: float
    clicks: float
    sums: Array
    gram: Array  # of the numeric columns


class Covariance(NamedTuple):
    """Of the numeric columns and the one-hot columns of narrow fields, from a sample of rows.

    The more rows there are, the less the penalty hides how alike the leaves of two trees, or the
    bins of two counters, are. Unless those are whitened too, the passes grow with the rows.
    """

    columns: Array
    matrix: Array

    @classmethod
    def of(cls, blocks: Sequence[Block], weights: Array | None) -> Self | None:
        narrow = np.concatenate([_narrow_columns(block) for block in blocks])
        if not 0 < (size := int(narrow.sum())) <= MOST_WHITENED:
            return None
        rows = len(blocks[0].values)
        shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        means, gram = np.zeros(size), np.zeros((size, size))
        for part in chunks(rows, 2048):
            x = np.hstack([_dense(block[part]) for block in blocks])
            means += shares[part] @ x
            x *= np.sqrt(shares[part])[:, None]
            gram += x.T @ x
        return cls(np.flatnonzero(narrow), gram - np.outer(means, means) + np.eye(size) / rows)


def _narrow_columns(block: Block) -> Array:
    if block.widths is None:
        return np.ones(block.size, bool)
    return np.repeat(block.widths <= NARROW, block.widths)


def _dense(block: Block) -> Array:
    if block.widths is None:
        return block.values.astype(float)
    fields = np.flatnonzero(block.widths <= NARROW)
    widths = block.widths[fields]
    x = np.zeros((len(block.values), widths.sum()))
    np.put_along_axis(x, block.values[:, fields] + np.cumsum(widths) - widths, 1, axis=1)
    return x


class Coordinates:
    """A linear change of variables under which the objective is close to a round bowl.

    Columns are centred, which frees the intercept from them. Numbers are whitened, and so are the
    columns of `sample`. Other codes are scaled by their curvature. Adding a constant to all the
    weights of such a field only imitates the intercept, and the penalty is least without it, so
    that direction is projected away.
    """

    def __init__(
        self,
        widths: Array,
        numeric: Array,
        moments: Moments,
        penalty: Array,
        sample: Covariance | None = None,
    ) -> None:
        rate = moments.clicks / moments.rows
        curvature = rate * (1 - rate)
        self.means = moments.sums / moments.rows
        self.whitened = sample.columns if sample else numeric
        self.widths = widths[widths > NARROW] if sample else widths
        self.coded = np.setdiff1d(np.arange(len(penalty)), self.whitened, assume_unique=True)
        self.starts = np.cumsum(self.widths) - self.widths
        self.scale = (curvature * moments.sums[self.coded] + penalty[self.coded]) ** -0.5
        self.intercept_scale = (curvature * moments.rows) ** -0.5
        centred = moments.gram - np.outer(moments.sums[numeric], self.means[numeric])
        numbers, floor = np.searchsorted(self.whitened, numeric), penalty[self.whitened]
        floor[numbers] += 1e-10 * np.diag(moments.gram)
        if sample:  # which may have missed a column's largest values
            exact, centred = np.diag(centred), moments.rows * sample.matrix
            floor[numbers] += curvature * np.maximum(exact - np.diag(centred)[numbers], 0)
        self.root = cholesky(curvature * centred + np.diag(floor))

    def step(self, u: Array) -> Array:
        """The change in weights and intercept that `u` stands for."""
        w = np.empty(len(u) - 1)
        w[self.coded] = self._project(self.scale * u[self.coded])
        w[self.whitened] = solve_triangular(self.root, u[self.whitened], check_finite=False)
        return np.append(w, self.intercept_scale * u[-1] - (self.means * w).sum())

    def gradient(self, g: Array) -> Array:
        """The transpose of `step`."""
        u = g[:-1] - self.means * g[-1]
        u[self.coded] = self.scale * self._project(u[self.coded])
        u[self.whitened] = solve_triangular(self.root, u[self.whitened], "T", check_finite=False)
        return np.append(u, self.intercept_scale * g[-1])

    def _project(self, w: Array) -> Array:
        return w - np.repeat(np.add.reduceat(w, self.starts) / self.widths, self.widths)
