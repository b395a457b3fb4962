"""Logistic regression with an L2 penalty, by L-BFGS.

The objective is scikit-learn's, divided by C: the sum of log losses plus |w|^2 / 2C, with a free
intercept. Here each weight may have its own C, and may be pulled toward a value other than zero.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from leafclick.compute import Progress
from leafclick.linear.coordinates import Coordinates, Covariance, Moments
from leafclick.linear.design import Block, Design
from leafclick.schema import Array

log = logging.getLogger(__name__)

# A fit stops once the last fifth of its passes lowered the objective by less than this share.
EXACT = 3e-7  # leaves the objective within 1e-6 of its minimum
ROUGH = 3e-5  # close enough to rank one penalty against another
MAX_PASSES = 5000


class Loss(Protocol):
    """The data's share of the objective, wherever its rows are held."""

    widths: Array
    numeric: Array

    def moments(self) -> Moments: ...

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """The summed log loss and its gradient. The intercept is the last weight."""


class LogLoss:
    """The loss of rows held by this process. A weighted row's label may be a share of clicks."""

    def __init__(
        self, blocks: Sequence[Block], labels: Array, weights: Array | None = None
    ) -> None:
        self.design, self.labels, self.weights = Design(blocks), labels, weights
        self.widths, self.numeric = self.design.widths, self.design.numeric
        self.sign = 1.0 - 2.0 * labels

    def moments(self) -> Moments:
        weights = np.ones(len(self.labels)) if self.weights is None else np.array(self.weights)
        sums, gram = self.design.transposed_times(weights), self.design.numbers_gram(self.weights)
        return Moments(weights.sum(), (weights * self.labels).sum(), sums, gram)

    def __call__(self, weights: Array) -> tuple[float, Array]:
        loss, residuals = self._terms(self.design.times(weights[:-1]) + weights[-1])
        return loss, np.append(self.design.transposed_times(residuals), residuals.sum())

    def _terms(self, score: Array) -> tuple[float, Array]:
        if self.weights is not None:
            losses = np.maximum(score, 0) + np.log1p(np.exp(-np.abs(score))) - self.labels * score
            return (self.weights * losses).sum(), self.weights * (expit(score) - self.labels)
        wrong = self.sign * score
        odds = np.exp(np.minimum(wrong, 40))  # of the wrong label; beyond, the loss is linear
        return np.log1p(odds).sum() + np.maximum(wrong - 40, 0).sum(), self.sign * odds / (1 + odds)


@dataclass(frozen=True)
class Solution:
    weights: Array
    intercept: float
    curve: list[float]  # the objective per row, after each pass over the data


class Solver:
    """Fits the same rows under many penalties."""

    def __init__(self, loss: Loss, sample: Covariance | None = None) -> None:
        self.loss, self.moments, self.sample = loss, loss.moments(), sample

    def solve(
        self,
        c: float | Array,
        prior: Array | None = None,
        start: Solution | None = None,
        tolerance: float = EXACT,
    ) -> Solution:
        """Minimize the objective. `c` is constant within a field, and `start` shares `prior`."""
        rows, clicks, sums, _ = self.moments
        penalty = np.broadcast_to(1 / c, sums.shape)
        prior = np.zeros(len(sums)) if prior is None else prior
        if start is None:
            start = Solution(prior, np.log(clicks / (rows - clicks)) - sums @ prior / rows, [])
        origin = np.append(start.weights, start.intercept)
        layout = self.loss.widths, self.loss.numeric
        coordinates = Coordinates(*layout, self.moments, penalty, self.sample)
        curve: list[float] = []
        progress = Progress("passes of this logistic regression", "of usually 10 to 100")

        def objective(u: Array) -> tuple[float, Array]:
            point = origin + coordinates.step(u)
            value, gradient = self.loss(point)
            distance = point[:-1] - prior
            value += (penalty * distance**2).sum() / 2
            gradient[:-1] += penalty * distance
            curve.append(value / rows)
            progress()
            return value, coordinates.gradient(gradient)

        def stop_when_flat(_: Array) -> None:
            earlier = curve[: -max(4, len(curve) // 5)]
            if earlier and min(earlier) - curve[-1] < tolerance * curve[-1]:
                raise StopIteration

        found = minimize(
            objective,
            np.zeros(len(origin)),
            jac=True,
            method="L-BFGS-B",
            callback=stop_when_flat,
            options={"ftol": 0, "gtol": 1e-9, "maxfun": MAX_PASSES},
        )
        if len(curve) >= MAX_PASSES:
            log.warning("Logistic regression stopped short of its minimum. Use a smaller C.")
        point = origin + coordinates.step(found.x)
        return Solution(point[:-1], float(point[-1]), curve)
