"""Online learners on codes (He et al., section 3): SGD logistic regression, and BOPR.

Both score each row before learning from it, so what `learn` returns is progressive validation.
A learner's whole state is its fields, and batch boundaries never change it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from scipy.special import expit, ndtr

from leafclick.compute import prefetch
from leafclick.linear import updates
from leafclick.linear.design import Block
from leafclick.schema import Array, InputError
from leafclick.storage import chunks

Schedule = Literal["per_coordinate", "per_weight_sqrt", "per_weight", "global", "constant"]
SCHEDULES: tuple[Schedule, ...] = get_args(Schedule)
ROWS = 4000  # at a time; with a power of two, columns would collide in the cache


@dataclass
class Learner:
    """`state` has a row of two numbers for each weight, field after field."""

    widths: Array
    state: Array = field(init=False)
    steps: float = field(init=False, default=0)  # rows learnt from, or the sum of their weights

    def __post_init__(self) -> None:
        self.state = self.blank(int(self.widths.sum()))

    def blank(self, n: int) -> Array:
        return np.zeros((n, 2))

    def predict(self, codes: Array, offsets: Array | float = 0.0) -> Array:
        raise NotImplementedError

    def _learn(
        self,
        codes: updates.Packed,
        starts: Array,
        labels: Array,
        weights: Array,
        offsets: Array,
        coverage: float,
    ) -> Array:
        raise NotImplementedError

    def learn(
        self,
        codes: Array,
        labels: Array,
        offsets: Array | float = 0.0,
        coverage: float = 1.0,
        weights: Array | None = None,
    ) -> Array:
        """Learn from the rows in order. Returns each row's probability from just before.

        `offsets` are added to the rows' scores. Where the labels hold only the share `coverage`
        of the clicks, a label is 1 with probability `coverage * p`, and it is `p` that is learnt.
        A row counts as `weights` copies of itself, of which the share `labels` was clicked.
        """
        starts = (np.cumsum(self.widths) - self.widths).astype(np.uint32)
        p = np.full(len(codes), offsets, np.float64)  # a row's probability replaces its offset
        parts = chunks(len(codes), ROWS)
        packed = prefetch(lambda rows: updates.pack(codes[rows]), parts)
        for rows, part in zip(parts, packed, strict=True):
            y = labels[rows].astype(np.float64)
            w = np.ones(len(y)) if weights is None else weights[rows].astype(np.float64)
            p[rows] = self._learn(part, starts, y, w, p[rows], float(coverage))
            # Added one by one, so that the sum does not depend on where a batch ends.
            self.steps = float(np.r_[self.steps, w].cumsum()[-1])
        return p

    def widen(self, widths: Array) -> None:
        """Make room for codes that have not occurred yet."""
        widths = np.maximum(self.widths, widths)
        added = np.repeat(np.cumsum(self.widths), widths - self.widths)
        if len(added):
            self.state, self.widths = np.insert(self.state, added, self.blank(1), axis=0), widths

    def continue_from(self, other: Any) -> None:
        """Take over what a learner of the same kind has learnt, keeping this one's settings."""
        self.widths, self.state, self.steps = other.widths, other.state, other.steps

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

    def continue_from(self, other: Any) -> None:
        if (self.schedule == "per_coordinate") != (other.schedule == "per_coordinate"):
            raise InputError(
                f"The schedule {self.schedule} cannot continue {other.schedule}: one counts rows, "
                "and the other sums gradients. Start afresh with `fit`."
            )
        super().continue_from(other)

    def _learn(
        self,
        codes: updates.Packed,
        starts: Array,
        labels: Array,
        weights: Array,
        offsets: Array,
        coverage: float,
    ) -> Array:
        rule = SCHEDULES.index(self.schedule), float(self.alpha), float(self.beta)
        offsets = offsets + self.offset
        rows = codes, starts, labels, weights
        return updates.sgd(*rows, self.state, offsets, coverage, float(self.steps), *rule)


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

    def continue_from(self, other: Any) -> None:
        super().continue_from(other)
        if self.prior_variance != other.prior_variance:
            untouched = (other.state == other.blank(1)).all(axis=1, keepdims=True)
            self.state = np.where(untouched, self.blank(1), other.state)

    def variance(self, codes: Array) -> Array:
        """The variance of each row's score that is due to uncertain weights."""
        return self._sum(codes, 1)

    def predict(self, codes: Array, offsets: Array | float = 0.0) -> Array:
        return ndtr((self._sum(codes, 0) + offsets) / np.sqrt(self.beta**2 + self.variance(codes)))

    def _learn(
        self,
        codes: updates.Packed,
        starts: Array,
        labels: Array,
        weights: Array,
        offsets: Array,
        coverage: float,
    ) -> Array:
        rows = codes, starts, labels, weights
        return updates.bopr(*rows, self.state, offsets, coverage, float(self.beta))
