"""The online learners' update rules, as kernels.

A row of weight w is learnt as w copies of itself in a row. Up to 16, that is literally so. Beyond,
the copies are taken in growing groups, so that a million impressions cost about a hundred steps,
and a group's step is damped by the curvature (a linearly implicit step), so that it cannot
overshoot. A label may be the share of the row's weight that was clicked.
"""

import math
from typing import NamedTuple

import numpy as np

from leafclick.jit import njit
from leafclick.linear import simd
from leafclick.linear.simd import LANES, Vector
from leafclick.schema import Array

PER_COORDINATE, PER_WEIGHT_SQRT, PER_WEIGHT, GLOBAL, CONSTANT = range(5)
LOWEST_RATE = 1e-5


class Packed(NamedTuple):
    """Codes in row-major order. A word has one field's code for one row, or a byte for eight."""

    words: Array
    rows: int


def pack(codes: Array) -> Packed:
    """Leaf codes are columns of bytes, which are ten times quicker to transpose by the word."""
    if codes.dtype == np.uint8 and codes.strides[0] == 1 and len(codes) % 8 == 0:
        return Packed(codes.T.view("<u8").T.copy(), 8)
    return Packed(codes.astype(np.uint64, order="C"), 1)


@njit(cache=True, nogil=True, error_model="numpy")
def sgd(
    codes: Packed,
    starts: Array,
    labels: Array,
    row_weights: Array,
    state: Array,
    offsets: Array,
    coverage: float,
    steps: float,
    schedule: int,
    alpha: float,
    beta: float,
) -> Array:
    fields = len(starts)
    progressive, active = np.empty(len(labels)), _empty_places(fields)
    for i in range(len(labels)):
        _find_places(active, starts, codes, i)
        y, done = labels[i], 0.0
        p = progressive[i] = _logistic(offsets[i] + _totals(state, active, fields)[0])
        while done < row_weights[i]:
            if done:
                p = _logistic(offsets[i] + _totals(state, active, fields)[0])
            copies = _group(done, row_weights[i])
            done, steps = done + copies, steps + copies
            up, down = 1 - p, p * _unmissed(p, coverage)
            squares = copies * (y * up * up + (1 - y) * down * down)
            added = squares if schedule == PER_COORDINATE else copies
            rule = schedule, alpha / math.sqrt(steps) if schedule == GLOBAL else alpha, beta
            fits32 = added > 1e-30 and steps < 1e30
            if copies > 1:
                rates = simd.broadcast(0.0)
                for j in range(0, fields, LANES):
                    seen = simd.gather(state, active, j)[1] + added
                    rates = rates + simd.first(_rates(seen, fits32, *rule), fields - j)
                copies = _damped(copies, simd.total(rates) * p * (1 - p))
            error = copies * (y * up - (1 - y) * down)
            for j in range(0, fields, LANES):
                weights, seen = simd.gather(state, active, j)
                seen = seen + added
                simd.scatter(state, active, j, weights + _rates(seen, fits32, *rule) * error, seen)
    return progressive


@njit(cache=True, nogil=True)
def _rates(seen: Vector, fits32: bool, schedule: int, alpha: float, beta: float) -> Vector:
    """The five schemes of section 3.3. `fits32` says that `seen` is within float32's range."""
    if schedule == PER_COORDINATE and fits32:
        # One step of Heron's method takes the root from 7 digits to 14, and shares its division.
        root = simd.sqrt32(seen)
        rates = 2 * alpha * root / ((2 * beta + root) * root + seen)
    elif schedule == PER_COORDINATE:
        rates = alpha / simd.at_least(beta + simd.sqrt(seen), 1e-150)
    elif schedule == PER_WEIGHT_SQRT:
        rates = alpha / simd.sqrt(seen)
    elif schedule == PER_WEIGHT:
        rates = alpha / seen
    else:
        rates = simd.broadcast(alpha)
    return simd.at_least(rates, LOWEST_RATE)


@njit(cache=True, nogil=True, error_model="numpy")
def bopr(
    codes: Packed,
    starts: Array,
    labels: Array,
    row_weights: Array,
    state: Array,
    offsets: Array,
    coverage: float,
    beta: float,
) -> Array:
    fields = len(starts)
    progressive, active = np.empty(len(labels)), _empty_places(fields)
    for i in range(len(labels)):
        _find_places(active, starts, codes, i)
        done = 0.0
        while True:
            score, uncertainty = _totals(state, active, fields)
            mean, variance = offsets[i] + score, beta * beta + uncertainty
            spread = math.sqrt(variance)
            p = _cdf(mean / spread)
            if not done:
                progressive[i] = p
            slope, curvature = _probit_terms(mean / spread, labels[i], _unmissed(p, coverage))
            shift, shrink = slope / spread, curvature / variance
            copies = _group(done, row_weights[i])
            shift *= _damped(copies, uncertainty * abs(shrink))
            for j in range(0, fields, LANES):
                means, variances = simd.gather(state, active, j)
                narrowing = variances * (copies * shrink)
                if copies > 1:  # as `_damped`, for each weight
                    narrowing = narrowing / (1 + variances * ((copies - 1) * abs(shrink)))
                means, variances = means + variances * shift, variances * (1 - narrowing)
                simd.scatter(state, active, j, means, variances)
            done += copies
            if done >= row_weights[i]:
                break
    return progressive


@njit(cache=True, nogil=True, inline="always")
def _empty_places(fields: int) -> Array:
    return np.empty(fields + -fields % LANES, np.uint32)


@njit(cache=True, nogil=True, inline="always")
def _find_places(active: Array, starts: Array, codes: Packed, row: int) -> None:
    """A row's cells in the state. Spare lanes repeat the last field's update, which is harmless."""
    word, shift = row // codes.rows, np.uint64(8 * (row % codes.rows))
    mask = np.uint64(0xFF if codes.rows > 1 else 0xFFFFFFFF)
    for j in range(len(starts)):
        active[j] = 2 * (starts[j] + np.uint32(codes.words[word, j] >> shift & mask))
    for j in range(len(starts), len(active)):
        active[j] = active[j - 1]


@njit(cache=True, nogil=True, inline="always")
def _totals(state: Array, active: Array, fields: int) -> tuple[float, float]:
    """The sum of each column of the state, over a row's places."""
    lefts = rights = simd.broadcast(0.0)
    for j in range(0, fields, LANES):
        left, right = simd.gather(state, active, j)
        lefts, rights = lefts + simd.first(left, fields - j), rights + simd.first(right, fields - j)
    return simd.total(lefts), simd.total(rights)


@njit(cache=True, nogil=True, inline="always")
def _probit_terms(t: float, clicked: float, unmissed: float) -> tuple[float, float]:
    """Graepel et al.'s v and w, averaged over the row's clicks and non-clicks."""
    up = _pdf_over_cdf(t) if clicked > 0 else 0.0
    down = _pdf_over_cdf(-t) * unmissed if clicked < 1 else 0.0
    slope = clicked * up - (1 - clicked) * down
    return slope, clicked * up * (up + t) + (1 - clicked) * down * (down - t)


@njit(cache=True, nogil=True, inline="always")
def _group(done: float, weight: float) -> float:
    """How many copies of a row to learn in its next step."""
    return min(weight - done, 1.0 if done < 16 else done / 8)


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _damped(copies: float, curvature: float) -> float:
    return copies / (1 + (copies - 1) * curvature) if copies > 1 else copies


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _unmissed(p: float, coverage: float) -> float:
    """The part of a non-click's gradient that is left, given that it may be a missed click."""
    return coverage * (1 - p) / (1 - coverage * p) if coverage < 1 else 1.0


@njit(cache=True, nogil=True, inline="always")
def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score))


@njit(cache=True, nogil=True)
def _cdf(t: float) -> float:
    return math.erfc(-t / math.sqrt(2)) / 2


@njit(cache=True, nogil=True)
def _pdf_over_cdf(t: float) -> float:
    if t > -20:
        return math.exp(-t * t / 2) / math.sqrt(2 * math.pi) / _cdf(t)
    ratio = -t  # both underflow far out, where Laplace's continued fraction converges fast
    for k in range(12, 0, -1):
        ratio = -t + k / ratio
    return ratio
