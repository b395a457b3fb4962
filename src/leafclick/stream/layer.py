"""The part of a model that learns online: the weights of its leaves."""

import hashlib
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from leafclick.linear.online import BOPR, SGD
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.predictor import Predictor
from leafclick.sampling import correction
from leafclick.schema import Array, InputError

Method = Literal["sgd", "bopr"]
# The trees share a rate equally, so that a row moves the score as far whatever their number.
RATES: dict[Method, float] = {"sgd": 0.3, "bopr": 0.01}  # alpha; the prior variance


class LayerInputs(NamedTuple):
    """Rows as the learner sees them."""

    codes: Array
    offsets: Array  # the score of everything but the leaves

    def at(self, rows: slice) -> "LayerInputs":
        return LayerInputs(self.codes[rows], self.offsets[rows])

    def followed_by(self, later: "LayerInputs") -> "LayerInputs":
        return LayerInputs(*map(np.concatenate, zip(self, later, strict=True)))


class OnlineLayer:
    """Learns from unsampled rows, so the correction for sampling is part of each row's offset.

    `click_rate` is that of a typical row.
    """

    def __init__(self, model: Predictor, method: Method, rate: float, click_rate: float) -> None:
        predictor = model.on_leaves("learn on")
        widths = predictor.trees.widths
        rate /= len(widths)
        self.encoder, self.click_rate = predictor.encoder, click_rate
        self.learner: SGD | BOPR
        if method == "sgd":
            if predictor.leaf_variances is not None:
                raise InputError("This model is a probit. Continue it with --learner bopr.")
            self.learner = SGD(
                widths, "per_coordinate", rate, offset=correction(predictor.negative_rate)
            )
        else:
            if predictor.leaf_variances is None:
                predictor = _as_probit(predictor, rate, click_rate)
            self.learner = BOPR(widths, np.sqrt(predictor.noise_variance), rate)
            self.learner.state[:, 1] = predictor.leaf_variances
        self.learner.state[:, 0] = predictor.weights["leaves"]
        others = {
            group: weights for group, weights in predictor.weights.items() if group != "leaves"
        }
        self._start, self._fixed = predictor, replace(predictor, weights=others)
        self.origin = _fingerprint(predictor)

    def inputs(self, matrix: Array) -> LayerInputs:
        return LayerInputs(self.encoder.encode(matrix), self._fixed.score(matrix))

    def predict(self, inputs: LayerInputs) -> Array:
        return self.learner.predict(*inputs)

    def learn(self, inputs: LayerInputs, labels: Array, coverage: float) -> Array:
        return self.learner.learn(inputs.codes, labels, inputs.offsets, coverage)

    def rescale(self, factor: float) -> None:
        """Multiply a typical row's probability. Every row is in one leaf of the first tree."""
        link = ndtri if isinstance(self.learner, BOPR) else logit
        shift = link(min(factor * self.click_rate, 0.99)) - link(self.click_rate)
        self.learner.state[: self.learner.widths[0], 0] += shift

    def predictor(self) -> ForestLinear:
        """A copy of the layer as it stands, which scores as `predict` does."""
        means, variances = self.learner.state.T.copy()
        return replace(
            self._start,
            weights=self._start.weights | {"leaves": means},
            leaf_variances=variances if isinstance(self.learner, BOPR) else None,
        )


def _fingerprint(predictor: ForestLinear) -> str:
    digest = hashlib.sha256(f"{predictor.intercept} {predictor.trees.text}".encode())
    for group in sorted(predictor.weights):
        digest.update(predictor.weights[group].tobytes())
    return digest.hexdigest()


def _as_probit(predictor: ForestLinear, prior_variance: float, click_rate: float) -> ForestLinear:
    """The probit layer that has the logistic one's value and slope at `click_rate`."""
    z, spread = ndtri(click_rate), np.sqrt(1 + len(predictor.trees.widths) * prior_variance)
    slope = click_rate * (1 - click_rate) * np.sqrt(2 * np.pi) * np.exp(z * z / 2)
    excess = predictor.intercept + correction(predictor.negative_rate) - logit(click_rate)
    means = predictor.term_means
    return replace(
        predictor,
        intercept=float(spread * (z + slope * excess)),
        weights={group: spread * slope * weights for group, weights in predictor.weights.items()},
        term_means=None if means is None else spread * slope * means,
        negative_rate=1.0,
        leaf_variances=np.full(len(predictor.weights["leaves"]), prior_variance),
        noise_variance=1.0,
    )
