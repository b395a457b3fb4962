"""The online learners' update rules, as kernels.

A row of weight w is learnt as w copies of itself in a row. Up to 16, that is literally so. Beyond,
the copies are taken in growing groups, so that a million impressions cost about a hundred steps,
and a group's step is damped by the curvature (a linearly implicit step), so that it cannot
overshoot. A label may be the share of the row's weight that was clicked.
"""

import math

import numpy as np
from numba import uint64

from leafclick.jit import njit
from leafclick.schema import Array

PER_COORDINATE, PER_WEIGHT_SQRT, PER_WEIGHT, GLOBAL, CONSTANT = range(5)
LOWEST_RATE = 1e-5


@njit(cache=True, nogil=True, error_model="numpy")
def sgd(
    codes: Array,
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
    fields, flat = codes.shape[1], state.reshape(-1)
    progressive, active = np.empty(len(codes)), np.empty(fields, np.uint32)
    weights, seen, rates = np.empty(fields), np.empty(fields), np.empty(fields)
    for i in range(len(codes)):
        for j in range(fields):
            active[j] = uint64(2) * (starts[j] + uint64(codes[i, j]))
        for j in range(fields):  # copied into contiguous arrays, so that the arithmetic vectorizes
            k = uint64(active[j])
            weights[j], seen[j] = flat[k], flat[k + uint64(1)]
        y, done = labels[i], 0.0
        p = progressive[i] = _logistic(offsets[i] + _total(weights))
        while done < row_weights[i]:
            if done:
                p = _logistic(offsets[i] + _total(weights))
            copies = _group(done, row_weights[i])
            done, steps = done + copies, steps + copies
            up, down = 1 - p, p * _unmissed(p, coverage)
            squares = copies * (y * up * up + (1 - y) * down * down)
            _set_rates(rates, seen, squares, copies, steps, schedule, alpha, beta)
            if copies > 1:
                copies = _damped(copies, _total(rates) * p * (1 - p))
            error = copies * (y * up - (1 - y) * down)
            for j in range(fields):
                weights[j] += rates[j] * error
        for j in range(fields):
            k = uint64(active[j])
            flat[k], flat[k + uint64(1)] = weights[j], seen[j]
    return progressive


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _set_rates(
    rates: Array,
    seen: Array,
    squares: float,
    copies: float,
    step: float,
    schedule: int,
    alpha: float,
    beta: float,
) -> None:
    """The five schemes of section 3.3, as loops that the compiler can vectorize."""
    if schedule == PER_COORDINATE:
        for j in range(len(rates)):
            seen[j] += squares
            rates[j] = max(alpha / max(beta + math.sqrt(seen[j]), 1e-150), LOWEST_RATE)
    elif schedule == PER_WEIGHT_SQRT:
        for j in range(len(rates)):
            seen[j] += copies
            rates[j] = max(alpha / math.sqrt(seen[j]), LOWEST_RATE)
    elif schedule == PER_WEIGHT:
        for j in range(len(rates)):
            seen[j] += copies
            rates[j] = max(alpha / seen[j], LOWEST_RATE)
    else:
        rate = alpha / math.sqrt(step) if schedule == GLOBAL else alpha
        for j in range(len(rates)):
            seen[j] += copies
            rates[j] = max(rate, LOWEST_RATE)


@njit(cache=True, nogil=True, error_model="numpy")
def bopr(
    codes: Array,
    starts: Array,
    labels: Array,
    row_weights: Array,
    state: Array,
    offsets: Array,
    coverage: float,
    beta: float,
) -> Array:
    progressive = np.empty(len(codes))
    for i in range(len(codes)):
        done = 0.0
        while True:
            mean, total = offsets[i], beta * beta
            for j in range(codes.shape[1]):
                k = starts[j] + uint64(codes[i, j])
                mean += state[k, 0]
                total += state[k, 1]
            spread = math.sqrt(total)
            p = _cdf(mean / spread)
            if not done:
                progressive[i] = p
            slope, curvature = _probit_terms(mean / spread, labels[i], _unmissed(p, coverage))
            shift, shrink, copies = slope / spread, curvature / total, _group(done, row_weights[i])
            shift *= _damped(copies, (total - beta * beta) * abs(shrink))
            for j in range(codes.shape[1]):
                k = starts[j] + uint64(codes[i, j])
                variance = state[k, 1]
                state[k, 0] += variance * shift
                narrowing = variance * shrink
                if copies != 1:
                    narrowing *= _damped(copies, abs(narrowing))
                state[k, 1] = variance * (1 - narrowing)
            done += copies
            if done >= row_weights[i]:
                break
    return progressive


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


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _total(values: Array) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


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
