"""Logistic regression with an L2 penalty, by L-BFGS.

The objective is scikit-learn's, divided by C: the sum of log losses plus |w|^2 / 2C, with a free
intercept. Here each weight may have its own C, and may be pulled toward a value other than zero.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from leafclick.compute import Progress
from leafclick.linear.design import Block, Design
from leafclick.schema import Array

log = logging.getLogger(__name__)

# A fit stops once the last fifth of its passes lowered the objective by less than this share.
EXACT = 3e-7  # leaves the objective within 1e-6 of its minimum
ROUGH = 3e-5  # close enough to rank one penalty against another
MAX_PASSES = 5000


class Moments(NamedTuple):
    """Sums over rows that shape the optimizer's coordinates. They add up across partitions."""

    rows: float
    clicks: float
    sums: Array
    gram: Array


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


class Coordinates:
    """A linear change of variables under which the objective is close to a round bowl.

    Columns are centred, which frees the intercept from them. Codes are scaled by their curvature,
    and numbers are whitened. Adding a constant to all the weights of a field only imitates the
    intercept, and the penalty is least without it, so that direction is projected away.
    """

    def __init__(self, loss: Loss, moments: Moments, penalty: Array) -> None:
        rate = moments.clicks / moments.rows
        curvature = rate * (1 - rate)
        self.means = moments.sums / moments.rows
        self.numeric, self.widths = loss.numeric, loss.widths
        self.coded = np.setdiff1d(np.arange(len(penalty)), self.numeric, assume_unique=True)
        self.starts = np.cumsum(self.widths) - self.widths
        self.scale = (curvature * moments.sums[self.coded] + penalty[self.coded]) ** -0.5
        self.intercept_scale = (curvature * moments.rows) ** -0.5
        centred = moments.gram - np.outer(moments.sums[self.numeric], self.means[self.numeric])
        floor = penalty[self.numeric] + 1e-10 * np.diag(moments.gram)
        self.root = cholesky(curvature * centred + np.diag(floor))

    def step(self, u: Array) -> Array:
        """The change in weights and intercept that `u` stands for."""
        w = np.empty(len(u) - 1)
        w[self.coded] = self._project(self.scale * u[self.coded])
        w[self.numeric] = solve_triangular(self.root, u[self.numeric])
        return np.append(w, self.intercept_scale * u[-1] - (self.means * w).sum())

    def gradient(self, g: Array) -> Array:
        """The transpose of `step`."""
        u = g[:-1] - self.means * g[-1]
        u[self.coded] = self.scale * self._project(u[self.coded])
        u[self.numeric] = solve_triangular(self.root, u[self.numeric], trans="T")
        return np.append(u, self.intercept_scale * g[-1])

    def _project(self, w: Array) -> Array:
        return w - np.repeat(np.add.reduceat(w, self.starts) / self.widths, self.widths)


@dataclass(frozen=True)
class Solution:
    weights: Array
    intercept: float
    curve: list[float]  # the objective per row, after each pass over the data


class Solver:
    """Fits the same rows under many penalties."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.moments = loss, loss.moments()
        self.progress = Progress("passes of logistic regression so far")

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
        coordinates = Coordinates(self.loss, self.moments, penalty)
        curve: list[float] = []

        def objective(u: Array) -> tuple[float, Array]:
            point = origin + coordinates.step(u)
            value, gradient = self.loss(point)
            distance = point[:-1] - prior
            value += (penalty * distance**2).sum() / 2
            gradient[:-1] += penalty * distance
            curve.append(value / rows)
            self.progress()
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
