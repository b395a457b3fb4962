"""Boosted trees as a learner."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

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
    start: Predictor | None = None  # a model without trees to boost from, in place of a constant

    def fit(self, train: Rows, validation: Rows | None, executor: Executor = LOCAL) -> Fit:
        return self.tune(train, validation, executor)[0]

    def tune(
        self, train: Rows, validation: Rows | None, executor: Executor = LOCAL
    ) -> tuple[Fit, list[Fit]]:
        """The chosen fit, and one for each of the settings that `config.tuning` tries."""
        sample = train.for_tuning() if self.config.tuning else train
        forests = self._grow(sample, validation, executor)
        chosen = min(range(len(forests)), key=lambda k: forests[k].loss)
        if sample is not train:
            winner = replace(self, config=forests[chosen].settings)
            [forests[chosen]] = winner._grow(train, validation, executor)
        fits = [self._as_fit(grown, train, validation) for grown in forests]
        return fits[chosen], fits

    def with_choices(self, tuned: Predictor) -> Self:
        assert tuned.forest is not None
        fixed = {"max_trees": len(tuned.forest.widths), "patience": None}
        return replace(self, config=BoostingConfig(**tuned.recipe | fixed))

    def _grow(
        self, train: Rows, validation: Rows | None, executor: Executor
    ) -> list[BoostedForest]:
        names, widths = [f.name for f in train.features], [f.width for f in train.features]
        columns = Columns(names, np.array(widths), np.array(self.used or [True] * len(names)))
        examples = _examples(train, self.start.score(train.matrix) if self.start else None)
        if validation is None:
            return executor.boost(examples, None, columns, self.config, self.seed)
        # Validation rows are not sampled, so their scores need the correction.
        offsets = np.full(len(validation), correction(train.negative_rate))
        held_out = _examples(
            validation, self.start.log_odds(validation.matrix) if self.start else offsets
        )
        return executor.boost(examples, held_out, columns, self.config, self.seed)

    def _as_fit(self, grown: BoostedForest, train: Rows, validation: Rows | None) -> Fit:
        start = self.start or Predictor(train.features, 0.0, {}, negative_rate=train.negative_rate)
        weights, recipe = {"leaves": grown.forest.values}, grown.settings.model_dump(mode="json")
        predictor = replace(
            start, forest=grown.forest, weights=weights | start.weights, recipe=recipe
        )
        return Fit.of(predictor, validation, grown.curve)


def _examples(rows: Rows, offsets: Array | None) -> Examples:
    return Examples(rows.source, np.r_[rows.index], rows.labels, rows.weights, offsets)
