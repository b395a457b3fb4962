"""Corrections to a fitted model's log-odds: of their level and scale, and by learning online."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from leafclick.evaluation.metrics import log_losses
from leafclick.linear.design import Block
from leafclick.linear.online import SGD
from leafclick.model.predictor import Predictor
from leafclick.schema import Array, NotEnoughData, Refresh
from leafclick.training.data import TrainingData
from leafclick.training.rows import Rows

BINS = 2000  # of log-odds, which stand in for the training rows when a level is found
MOST_UPDATES = 1000  # over the validation and test rows; each is a call from Python


class Scores(NamedTuple):
    """A model's log-odds."""

    validation: Array
    test: Array

    @classmethod
    def of(cls, model: Predictor, data: TrainingData) -> Self:
        return cls(model.log_odds(data.validation.matrix), model.log_odds(data.test.matrix))


def recalibrated(model: Predictor, data: TrainingData, scales: Sequence[float]) -> list[Scores]:
    """The model's log-odds times each scale, shifted to expect the training rows' clicks."""
    scores = Scores.of(model, data)
    counts, edges = np.histogram(
        model.log_odds(data.train.matrix), BINS, weights=data.train.weights
    )
    centres, found = (edges[:-1] + edges[1:]) / 2, []
    for scale in scales:
        shift = _level(scale * centres, counts, data.background_ctr)
        found.append(Scores(scale * scores.validation + shift, scale * scores.test + shift))
    return found


def _level(log_odds: Array, weights: Array, click_rate: float) -> float:
    """What to add to the log-odds for their mean probability to be `click_rate`.

    >>> round(_level(np.array([1.0, 3.0]), np.ones(2), 0.5), 6)
    -2.0
    """

    def excess(shift: float) -> float:
        return np.average(expit(log_odds + shift), weights=weights) - click_rate

    target = logit(click_rate)
    return brentq(excess, target - log_odds.max() - 1, target - log_odds.min() + 1)


def best_of(candidates: Sequence[Scores], data: TrainingData) -> Scores:
    return min(candidates, key=lambda scores: data.validation.log_loss(scores.validation))


@dataclass(frozen=True)
class Updates:
    """When the labels of the validation and test rows reach a served model."""

    rows: Rows  # the validation rows, then the test rows
    known: Array  # for each row, how many of the first rows have given their labels by then
    is_thinned: bool  # whether some refreshes are skipped, to keep within MOST_UPDATES

    @classmethod
    def of(cls, data: TrainingData, refresh: Refresh) -> Self:
        split = data.split
        if refresh == "never":
            raise NotEnoughData("serving.refresh is never, so no layer keeps learning.")
        parts = [data.labels_known(part, refresh) for part in (split.validation, split.test)]
        known = np.maximum(np.concatenate(parts) - split.validation_start, 0)
        if not known[len(data.validation) - 1]:
            raise NotEnoughData(
                f"With a refresh of {refresh} and a lag of {data.schema.lag}, no new label arrives "
                "during the validation rows, so they cannot choose how fast a layer learns."
            )
        steps = np.unique(known)
        kept = steps[:: -(-len(steps) // MOST_UPDATES)]
        known = kept[np.searchsorted(kept, known, "right") - 1]  # so never earlier than is due
        return cls(data.rows[split.validation_start :], known, len(kept) < len(steps))

    def learning(self, start: Scores, alphas: Sequence[float], leaves: Block | None) -> Array:
        """Probabilities for the test rows, from a model that goes on learning by per-coordinate
        SGD: a weight for each of `leaves` or, with none, just its level. The validation rows
        choose the rate, and it learns from them first."""
        inputs = leaves or Block(np.zeros((len(self.rows), 1), np.uint8), np.ones(1, int))
        validation = self.rows[: len(start.validation)]

        def validation_loss(alpha: float) -> float:
            p = self._served(inputs, start.validation, alpha)
            return np.average(log_losses(validation.labels, p), weights=validation.weights)

        p = self._served(inputs, np.concatenate(start), min(alphas, key=validation_loss))
        return p[len(validation) :]

    def _served(self, inputs: Block, log_odds: Array, alpha: float) -> Array:
        """For as many of the first rows as have `log_odds`."""
        assert inputs.widths is not None
        learner, learnt = SGD(inputs.widths, "per_coordinate", alpha), 0
        codes, labels, weights = inputs.values, self.rows.labels, self.rows.weights
        known, p = self.known[: len(log_odds)], np.empty(len(log_odds))
        updates = np.flatnonzero(np.diff(known)) + 1
        for first, stop in pairwise([0, *updates, len(known)]):
            new, learnt = slice(learnt, known[first]), known[first]
            new_weights = None if weights is None else weights[new]
            learner.learn(codes[new], labels[new], log_odds[new], weights=new_weights)
            p[first:stop] = learner.predict(codes[first:stop], log_odds[first:stop])
        return p
