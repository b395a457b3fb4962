"""Online learners on codes (He et al., section 3): SGD logistic regression, and BOPR.

Both score each row before learning from it, so what `learn` returns is progressive validation.
A learner's whole state is its fields, and batch boundaries never change it.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from numba import njit, uint64
from scipy.special import expit, ndtr

from leafclick.compute import prefetch
from leafclick.linear.design import Block
from leafclick.schema import Array, InputError
from leafclick.storage import chunks

Schedule = Literal["per_coordinate", "per_weight_sqrt", "per_weight", "global", "constant"]
SCHEDULES: tuple[Schedule, ...] = get_args(Schedule)
PER_COORDINATE, PER_WEIGHT_SQRT, PER_WEIGHT, GLOBAL, CONSTANT = range(5)
LOWEST_RATE = 1e-5
ROWS = 4000  # at a time; with a power of two, columns would collide in the cache


@dataclass
class Learner:
    """`state` has a row of two numbers for each weight, field after field."""

    widths: Array
    state: Array = field(init=False)
    steps: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.state = self.blank(int(self.widths.sum()))

    def blank(self, n: int) -> Array:
        return np.zeros((n, 2))

    def predict(self, codes: Array, offsets: Array | float = 0.0) -> Array:
        raise NotImplementedError

    def _learn(
        self, codes: Array, starts: Array, labels: Array, offsets: Array, coverage: float
    ) -> Array:
        raise NotImplementedError

    def learn(
        self, codes: Array, labels: Array, offsets: Array | float = 0.0, coverage: float = 1.0
    ) -> Array:
        """Learn from the rows in order. Returns each row's probability from just before.

        `offsets` are added to the rows' scores. Where the labels hold only the share `coverage`
        of the clicks, a label is 1 with probability `coverage * p`, and it is `p` that is learnt.
        """
        starts = (np.cumsum(self.widths) - self.widths).astype(np.uint64)
        p = np.full(len(codes), offsets, np.float64)  # a row's probability replaces its offset
        parts = chunks(len(codes), ROWS)
        for rows, part in zip(parts, prefetch(lambda r: _row_major(codes[r]), parts), strict=True):
            y = labels[rows].astype(np.float64)
            p[rows] = self._learn(part, starts, y, p[rows], float(coverage))
            self.steps += len(p[rows])
        return p

    def widen(self, widths: Array) -> None:
        """Make room for codes that have not occurred yet."""
        widths = np.maximum(self.widths, widths)
        added = np.repeat(np.cumsum(self.widths), widths - self.widths)
        if len(added):
            self.state, self.widths = np.insert(self.state, added, self.blank(1), axis=0), widths

    def _sum(self, codes: Array, column: int) -> Array:
        return Block(codes, self.widths).times(np.ascontiguousarray(self.state[:, column]))


@dataclass
class SGD(Learner):
    """State: the weight, and its sum of squared gradients or its count of rows."""

    schedule: Schedule
    alpha: float
    beta: float = 1.0
    offset: float = 0.0  # added to every row's log-odds, and never learned

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise InputError(f"schedule must be one of {SCHEDULES}, not {self.schedule!r}.")
        if not (self.alpha > 0 and self.beta >= 0):
            raise InputError("alpha must be positive, and beta must not be negative.")
        super().__post_init__()

    def predict(self, codes: Array, offsets: Array | float = 0.0) -> Array:
        return expit(self._sum(codes, 0) + self.offset + offsets)

    def _learn(
        self, codes: Array, starts: Array, labels: Array, offsets: Array, coverage: float
    ) -> Array:
        rule = SCHEDULES.index(self.schedule), float(self.alpha), float(self.beta)
        offsets = offsets + self.offset
        return _sgd(codes, starts, labels, self.state, offsets, coverage, self.steps, *rule)


@dataclass
class BOPR(Learner):
    """Bayesian online probit regression. State: the mean and the variance of the weight."""

    beta: float
    prior_variance: float

    def __post_init__(self) -> None:
        if not (self.beta > 0 and self.prior_variance > 0):
            raise InputError("beta and prior_variance must be positive.")
        super().__post_init__()

    def blank(self, n: int) -> Array:
        return np.tile([0.0, self.prior_variance], (n, 1))

    def variance(self, codes: Array) -> Array:
        """The variance of each row's score that is due to uncertain weights."""
        return self._sum(codes, 1)

    def predict(self, codes: Array, offsets: Array | float = 0.0) -> Array:
        return ndtr((self._sum(codes, 0) + offsets) / np.sqrt(self.beta**2 + self.variance(codes)))

    def _learn(
        self, codes: Array, starts: Array, labels: Array, offsets: Array, coverage: float
    ) -> Array:
        return _bopr(codes, starts, labels, self.state, offsets, coverage, float(self.beta))


def _row_major(codes: Array) -> Array:
    compact = codes.astype(codes.dtype if codes.dtype.kind == "u" else np.uint32)
    return np.ascontiguousarray(compact)  # transposing a compact copy is quicker


@njit(cache=True, nogil=True, error_model="numpy")
def _sgd(
    codes: Array,
    starts: Array,
    labels: Array,
    state: Array,
    offsets: Array,
    coverage: float,
    steps: int,
    schedule: int,
    alpha: float,
    beta: float,
) -> Array:
    fields, flat = codes.shape[1], state.reshape(-1)
    p, active = np.empty(len(codes)), np.empty(fields, np.uint32)
    weights, seen = np.empty(fields), np.empty(fields)
    for i in range(len(codes)):
        for j in range(fields):
            active[j] = uint64(2) * (starts[j] + uint64(codes[i, j]))
        for j in range(fields):  # copied side by side, so that the arithmetic is vectorized
            k = uint64(active[j])
            weights[j], seen[j] = flat[k], flat[k + uint64(1)]
        score = offsets[i] + _total(weights)
        p[i] = 1 / (1 + math.exp(-score))
        error = labels[i] - p[i]
        if coverage < 1 and not labels[i]:  # it may be a click that was missed
            error *= coverage * (1 - p[i]) / (1 - coverage * p[i])
        _descend(weights, seen, error, steps + i + 1, schedule, alpha, beta)
        for j in range(fields):
            k = uint64(active[j])
            flat[k], flat[k + uint64(1)] = weights[j], seen[j]
    return p


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _total(values: Array) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _descend(
    weights: Array, seen: Array, error: float, step: int, schedule: int, alpha: float, beta: float
) -> None:
    """The five schemes of section 3.3, as loops that the compiler can vectorize."""
    if schedule == PER_COORDINATE:
        for j in range(len(weights)):
            seen[j] += error * error
            weights[j] += max(alpha / max(beta + math.sqrt(seen[j]), 1e-150), LOWEST_RATE) * error
    elif schedule == PER_WEIGHT_SQRT:
        for j in range(len(weights)):
            seen[j] += 1
            weights[j] += max(alpha / math.sqrt(seen[j]), LOWEST_RATE) * error
    elif schedule == PER_WEIGHT:
        for j in range(len(weights)):
            seen[j] += 1
            weights[j] += max(alpha / seen[j], LOWEST_RATE) * error
    else:
        rate = alpha / math.sqrt(step) if schedule == GLOBAL else alpha
        for j in range(len(weights)):
            seen[j] += 1
            weights[j] += max(rate, LOWEST_RATE) * error


@njit(cache=True, nogil=True, error_model="numpy")
def _bopr(
    codes: Array,
    starts: Array,
    labels: Array,
    state: Array,
    offsets: Array,
    coverage: float,
    beta: float,
) -> Array:
    p = np.empty(len(codes))
    for i in range(len(codes)):
        mean, total = offsets[i], beta * beta
        for j in range(codes.shape[1]):
            k = starts[j] + uint64(codes[i, j])
            mean += state[k, 0]
            total += state[k, 1]
        spread, y = math.sqrt(total), 2 * labels[i] - 1
        p[i] = _cdf(mean / spread)
        t = y * mean / spread
        v = _pdf_over_cdf(t)
        if coverage < 1 and not labels[i]:  # it may be a click that was missed
            v *= coverage * (1 - p[i]) / (1 - coverage * p[i])
        shift, shrink = y * v / spread, v * (v + t) / total
        for j in range(codes.shape[1]):
            k = starts[j] + uint64(codes[i, j])
            variance = state[k, 1]
            state[k, 0] += variance * shift
            state[k, 1] = variance * (1 - variance * shrink)
    return p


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
