"""Fitting a scorer of text or vectors again and again, as the periods of a log go by.

Each fit is a ridge regression of the values' lifts, for every one of `PENALTIES`. The next period
shows how well each penalty predicts, and the record so far chooses among them.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from leafclick.features.scorers import LinearScorer
from leafclick.linear.ridge import centred, ridge_path
from leafclick.logs.datasets import distinct
from leafclick.schema import Array
from leafclick.training.lifts import Lifts

PENALTIES = (30, 1, 3, 10, 100, 300, 1000, 10_000)  # the first, until there is a record
WITHIN_SLATES = 0.25  # with this share of the clicks in slates that can be compared, only they are
ENOUGH_NEW, ENOUGH_NEW_SHARE = 100, 0.25  # with either, only new values judge the penalties
STANDARD_ERRORS = 2.5  # that count as evidence

_zeros = partial(np.zeros, len(PENALTIES))


@dataclass
class Record:
    """How each penalty's scores compared with later lifts, as weighted sums."""

    lifts: int = 0
    products: Array = field(default_factory=_zeros)  # of a score and its lift
    squared_products: Array = field(default_factory=_zeros)
    squared_scores: Array = field(default_factory=_zeros)

    def add(self, lifts: Lifts, scores_by_penalty: Array) -> None:
        if len(np.unique(lifts.values)) < 2:
            return
        self.lifts += len(lifts)
        groups, precisions = lifts.group_numbers, lifts.precisions
        observed = centred(lifts.log_lifts, groups, precisions)
        for number, scores in enumerate(scores_by_penalty):
            scores = centred(scores, groups, precisions)
            products = precisions * scores * observed
            self.products[number] += products.sum()
            self.squared_products[number] += products @ products
            self.squared_scores[number] += precisions @ scores**2

    @property
    def has_evidence(self) -> bool:
        """Whether any penalty's scores went with the lifts more than chance would allow."""
        return bool((self.products > STANDARD_ERRORS * np.sqrt(self.squared_products)).any())

    def best(self) -> tuple[int, float]:
        """Which penalty's scores explained most, and the slope of the lifts on those scores."""
        if not self.squared_scores.all():
            return 0, 1.0
        slopes = np.maximum(self.products, 0) / self.squared_scores
        number = int(np.argmax(slopes * self.products))
        return number, float(slopes[number])


class ScoreLearner:
    def __init__(self, kind: type[LinearScorer], values: Path) -> None:
        """`values` is the file of the column's distinct values."""
        self._kind, self._values = kind, values
        self._most_entries = int(kind.most_bytes / distinct.mean_size(values))
        self._overall = self._within_slates = Lifts.none()
        self._candidates = [kind.untaught()] * len(PENALTIES)
        self._on_all, self._on_new = Record(), Record()

    @property
    def record(self) -> Record:
        """That on values which the fit had not seen, if there are enough. On the others, even
        meaningless text does well, by standing for the item."""
        enough = min(ENOUGH_NEW, ENOUGH_NEW_SHARE * self._on_all.lifts)
        return self._on_new if self._on_new.lifts >= enough else self._on_all

    def learn(self, overall: Lifts, within_slates: Lifts) -> LinearScorer:
        """Take the next period's lifts, and fit a scorer on all of them so far. It is multiplied by
        the record's slope, so that a score means the same in every period."""
        if len(overall):
            seen = self._overall.values
            self._overall = self._overall.joined(overall)
            self._within_slates = self._within_slates.joined(within_slates)
            if self._within_slates.clicks.sum() >= WITHIN_SLATES * self._overall.clicks.sum():
                self._judge(within_slates, seen)
                self._fit(self._within_slates)
            else:
                self._judge(overall, seen)
                self._fit(self._overall)
        number, slope = self.record.best()
        best = self._candidates[number]
        return self._kind(best.weights * slope, best.bias * slope)

    def _judge(self, lifts: Lifts, seen: Array) -> None:
        if len(lifts) and len(seen):
            lifts, inputs, rows = self._with_inputs(lifts)
            scores = np.array([(inputs @ scorer.weights)[rows] for scorer in self._candidates])
            is_new = ~np.isin(lifts.values, seen)
            self._on_all.add(lifts, scores)
            self._on_new.add(lifts[is_new], scores[:, is_new])

    def _fit(self, lifts: Lifts) -> None:
        lifts, inputs, rows = self._with_inputs(lifts)
        groups, precisions = lifts.group_numbers, lifts.precisions
        scaled, columns, scales = _scaled(inputs)
        path = ridge_path(scaled, rows, lifts.log_lifts, groups, precisions, PENALTIES)
        self._candidates = []
        for coefficients in path:
            weights = np.zeros(inputs.shape[1], np.float32)
            weights[columns] = coefficients * scales
            mean = np.average((inputs @ weights)[rows], weights=precisions)
            self._candidates.append(self._kind(weights, bias=-float(mean)))

    def _with_inputs(self, lifts: Lifts) -> tuple[Lifts, Any, Array]:
        """As many lifts as fit in memory; their values' inputs; and each lift's row of those."""
        lifts = lifts.best_measured(self._most_entries)
        wanted, rows = np.unique(lifts.values, return_inverse=True)
        values = list(chain.from_iterable(distinct.read_values(self._values, wanted)))
        return lifts, self._kind.inputs(values), rows


def _scaled(inputs: Any) -> tuple[Any, Array, Array]:
    """The columns that are in use, scaled so that rows have a mean square of 1, and a penalty means
    the same for any text or encoder. Also which columns those are, and their scales."""
    if isinstance(inputs, np.ndarray):
        columns, scales = np.arange(inputs.shape[1]), np.ones(inputs.shape[1], np.float32)
        scaled = inputs - inputs.mean(axis=0, dtype=float).astype(np.float32)
        entries = scaled.reshape(-1)
    else:
        inputs.sum_duplicates()
        texts_with_term = np.bincount(inputs.indices)
        columns = np.flatnonzero(texts_with_term)
        # A rare term may have a larger weight, by the root of its inverse document frequency.
        scales = np.sqrt(1 + np.log(inputs.shape[0] / texts_with_term[columns]), dtype=np.float32)
        scaled = inputs[:, columns]
        entries = scaled.data
        entries *= scales[scaled.indices]
    size = np.sqrt(np.square(entries).sum(dtype=float) / inputs.shape[0]) or 1.0
    entries /= size
    return scaled, columns, scales / size
