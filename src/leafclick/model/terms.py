"""The linear layer's terms other than leaves, summed in one pass over a feature matrix.

Training lays the same inputs out as blocks (`inputs.py`). Scoring needs no such copy.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from leafclick.features.feature import CODED, Feature
from leafclick.features.scaling import Scaled, Scaler
from leafclick.jit import njit
from leafclick.schema import Array

CODE, BINNED, PLAIN, LOG, LOGIT = range(5)
CURVES = {"none": PLAIN, "log": LOG, "logit": LOGIT}
BLOCK = 256  # rows that stay in the cache while each column is read


class Term(NamedTuple):
    column: int
    kind: int
    start: int = 0  # in the table: of its weights, which a binned column's edges follow
    size: int = 0
    low: float = -np.inf
    high: float = np.inf
    centre: float = 0.0
    scale: float = 1.0
    slope: float = 0.0
    missing: float = 0.0  # what a missing number adds
    at_mean: float = 0.0  # what the training rows' mean adds


class Terms(NamedTuple):
    terms: Array  # a row for each `Term`
    table: Array

    @classmethod
    def of(
        cls, features: Sequence[Feature], scaler: Scaler | None, weights: Mapping[str, Array]
    ) -> Self:
        terms, table = [], [np.empty(0)]
        for column, kind, own, edges in _looked_up(features, scaler, weights):
            terms.append(Term(column, kind, sum(map(len, table)), len(own)))
            table += [own, np.array(edges, float)]
        if scaler and scaler.widths is None and "numbers" in weights:
            slopes = iter(weights["numbers"].tolist())
            terms += [_scaled(how, slopes) for how in scaler.columns]
        return cls(np.array(terms, float).reshape(-1, len(Term._fields)), np.concatenate(table))

    def sums(self, x: Array) -> Array:
        return _sums(self.terms, self.table, x)

    def by_feature(self, x: Array) -> Array:
        """Each term on its own, in the shape of `x`. A feature with no term gets zeros."""
        values = np.zeros(x.shape)
        for t, column in enumerate(self.terms[:, 0].astype(int)):
            values[:, column] = _sums(self.terms[t : t + 1], self.table, x)
        return values

    def rough_means(self, n_features: int) -> Array:
        """Each term's mean over the training rows, as far as the weights alone tell it.

        A number's is its value at the training rows' mean, which also stands in for a missing one.
        Bins hold about as many rows each. The penalty pulls the weights of codes toward zero.
        """
        means = np.zeros(n_features)
        for term in map(Term._make, self.terms):
            if term.kind == BINNED:
                start, stop = int(term.start), int(term.start + term.size)
                means[int(term.column)] = self.table[start + 1 : stop].mean()  # bin 0 is missing
            elif term.kind != CODE:
                means[int(term.column)] = term.at_mean
        return means


def _looked_up(
    features: Sequence[Feature], scaler: Scaler | None, weights: Mapping[str, Array]
) -> Iterator[tuple[int, int, Array, Sequence[float]]]:
    for group, kind in CODED.items():
        start = 0
        for j, feature in enumerate(features):
            if feature.kind == kind and group in weights:
                yield j, CODE, weights[group][start : (start := start + feature.width)], ()
    if scaler and (widths := scaler.widths) is not None and "numbers" in weights:
        for how, own in zip(
            scaler.columns, np.split(weights["numbers"], widths.cumsum()), strict=False
        ):
            yield how.column, BINNED, own, how.edges


def _scaled(how: Scaled, slopes: Iterator[float]) -> Term:
    slope, flag = next(slopes), next(slopes) if how.flag_missing else 0.0
    low, high = how.bounds or (-np.inf, np.inf)
    at_mean = slope * float(np.float32(how.fill))
    return Term(
        column=how.column,
        kind=CURVES[how.curve],
        low=low,
        high=high,
        centre=how.centre,
        scale=how.scale,
        slope=slope,
        missing=at_mean + flag,
        at_mean=at_mean,
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _sums(terms: Array, table: Array, x: Array) -> Array:
    out, buffer = np.zeros(len(x)), np.empty(BLOCK)
    for first in range(0, len(x), BLOCK):
        rows, sums = x[first : first + BLOCK], out[first : first + BLOCK]
        values = buffer[: len(rows)]
        for t in range(len(terms)):
            column, kind = int(terms[t, 0]), int(terms[t, 1])
            start, size = int(terms[t, 2]), int(terms[t, 3])
            for i in range(len(rows)):
                values[i] = rows[i, column]
            if kind == CODE:
                for i in range(len(rows)):
                    sums[i] += table[start + min(max(int(values[i]), 0), size - 1)]
            elif kind == BINNED:
                for i in range(len(rows)):
                    code = 1
                    for edge in range(start + size, start + 2 * size - 2):
                        code += values[i] > table[edge]
                    sums[i] += table[start + (0 if np.isnan(values[i]) else code)]
            else:
                _curve(values, kind)
                low, high, centre, scale = terms[t, 4], terms[t, 5], terms[t, 6], terms[t, 7]
                slope, missing = terms[t, 8], terms[t, 9]
                for i in range(len(rows)):
                    scaled = np.float32((min(max(values[i], low), high) - centre) / scale)
                    sums[i] += missing if np.isnan(values[i]) else slope * scaled
    return out


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _curve(values: Array, kind: int) -> None:
    """Take logarithms or log-odds in place. A missing value stays missing."""
    if kind == LOG:
        for i in range(len(values)):
            values[i] = math.copysign(math.log1p(abs(values[i])), values[i])
    elif kind == LOGIT:
        for i in range(len(values)):
            rate = min(max(values[i], 1e-6), 1 - 1e-6)
            values[i] = math.log(rate / (1 - rate))


@njit(cache=True, nogil=True)
def logistic(scores: Array, shift: float) -> Array:
    """SciPy has this and the next, but importing it would take a fifth of a server's start-up."""
    return 1.0 / (1.0 + np.exp(-shift - scores))


@njit(cache=True, nogil=True)
def normal_cdf(z: Array) -> Array:
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in z])
