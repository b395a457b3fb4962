"""Boosted trees as a learner."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from leafclick.model.inputs import offset_block
from leafclick.model.predictor import Predictor
from leafclick.sampling import correction
from leafclick.schema import Array
from leafclick.training.learner import LOCAL, Executor, Fit
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest, BoostingConfig, Columns, Examples


@dataclass(frozen=True)
class Trees:
    config: BoostingConfig
    seed: int
    used: tuple[bool, ...] | None = None  # which features the trees may see; all, if None
    on_effects: bool = False  # start from the log-odds of the entity effects, not from a constant

    def fit(self, train: Rows, validation: Rows | None, executor: Executor = LOCAL) -> Fit:
        forests = self._grow(train, validation, executor)
        return self._as_fit(min(forests, key=lambda grown: grown.loss), train, validation)

    def candidates(self, train: Rows, validation: Rows, executor: Executor = LOCAL) -> list[Fit]:
        """A fit for each of the settings that `config.tuning` tries."""
        forests = self._grow(train, validation, executor)
        return [self._as_fit(grown, train, validation) for grown in forests]

    def with_choices(self, tuned: Predictor) -> Self:
        assert tuned.forest is not None
        fixed = {"max_trees": len(tuned.forest.widths), "patience": None}
        return replace(self, config=BoostingConfig(**tuned.recipe | fixed))

    def _grow(
        self, train: Rows, validation: Rows | None, executor: Executor
    ) -> list[BoostedForest]:
        names, widths = [f.name for f in train.features], [f.width for f in train.features]
        columns = Columns(names, np.array(widths), np.array(self.used or [True] * len(names)))
        examples = _examples(train, self._start(train, train) if self.on_effects else None)
        if validation is None:
            return executor.boost(examples, None, columns, self.config, self.seed)
        # Validation rows are not sampled, so their scores need the correction.
        start = self._start(validation, train) + correction(train.negative_rate)
        held_out = _examples(validation, start)
        return executor.boost(examples, held_out, columns, self.config, self.seed)

    def _start(self, rows: Rows, train: Rows) -> Array:
        """The score of each row before the first tree."""
        if not self.on_effects:
            return np.zeros(len(rows))
        intercept, weights = _offset(train)
        block = offset_block(rows.source, rows.features, rows.index)
        return intercept + block.times(weights)

    def _as_fit(self, grown: BoostedForest, train: Rows, validation: Rows | None) -> Fit:
        intercept, weights = 0.0, {"leaves": grown.forest.values}
        if self.on_effects:
            intercept, weights["offset"] = _offset(train)
        recipe = grown.settings.model_dump(mode="json")
        predictor = Predictor(
            train.features, intercept, weights, grown.forest, None, train.negative_rate, recipe
        )
        return Fit.of(predictor, validation, grown.curve)


def _offset(train: Rows) -> tuple[float, Array]:
    """The effects describe unsampled rows. A row with no history starts from the click rate."""
    shift = correction(train.negative_rate)
    return -shift, np.array([1.0, logit(train.click_rate) + shift])


def _examples(rows: Rows, offsets: Array | None) -> Examples:
    return Examples(rows.source, np.r_[rows.index], rows.labels, rows.weights, offsets)
