"""Boosted trees as a learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leafclick.features.feature import Feature
from leafclick.model.forest_linear import ForestLinear
from leafclick.sampling import correction
from leafclick.training.choices import Choices, ForestChoices
from leafclick.training.growing import Candidate
from leafclick.training.learner import LOCAL, Executor, Fit
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest, BoostingConfig


@dataclass(frozen=True)
class Trees:
    config: BoostingConfig
    seed: int
    used: tuple[bool, ...] | None = None  # which features the trees may see; all, if None
    start: ForestLinear | None = None  # a linear model to boost from, in place of a constant
    hidden: tuple[str, ...] | None = None  # features, if not those above `max_categories`

    def fit(
        self, train: Rows, validation: Rows | None, executor: Executor = LOCAL
    ) -> Fit[ForestLinear]:
        return self.tune(train, validation, executor)[0]

    def tune(
        self, train: Rows, validation: Rows | None, executor: Executor = LOCAL
    ) -> tuple[Fit[ForestLinear], list[Fit[ForestLinear]]]:
        """The chosen fit, and one for each of the settings that `config.tuning` tries."""
        settings = self.config.candidates()
        train = train.thinned(self.config.negative_ratio, self.seed)
        sample = train.for_tuning() if self.config.tuning else train
        forests = self._grow(settings, sample, validation, executor)
        chosen = min(range(len(forests)), key=lambda k: forests[k].loss)
        if sample is not train:
            [forests[chosen]] = self._grow([settings[chosen]], train, validation, executor)
        fits = [
            self._as_fit(grown, candidate, train).scored(validation)
            for grown, candidate in zip(forests, settings, strict=True)
        ]
        return fits[chosen], fits

    def with_choices(self, choices: Choices) -> Self:
        chosen = choices.of_forest
        config = chosen.settings.model_copy(update={"max_trees": chosen.trees, "patience": None})
        return replace(self, config=config, hidden=chosen.hidden)

    def _grow(
        self,
        settings: Sequence[BoostingConfig],
        train: Rows,
        validation: Rows | None,
        executor: Executor,
    ) -> list[BoostedForest]:
        if self.start:
            train = replace(train, offsets=self.start.score(train.matrix))
        if validation is not None:  # these rows are not sampled, so they need the correction
            offsets = np.full(len(validation), correction(train.negative_rate))
            if self.start:
                offsets = self.start.log_odds(validation.matrix)
            validation = replace(validation, offsets=offsets)
        wanted = [Candidate(one, self._visible(one, train)) for one in settings]
        # Settings that differ only in `max_categories` may leave the same columns visible.
        alike = [
            candidate._replace(settings=candidate.settings.model_copy(update={"max_categories": 1}))
            for candidate in wanted
        ]
        distinct = list(dict.fromkeys(alike))
        forests = executor.boost(train, validation, distinct, self.seed)
        return [forests[distinct.index(candidate)] for candidate in alike]

    def _hidden(self, settings: BoostingConfig, features: Sequence[Feature]) -> tuple[str, ...]:
        if self.hidden is not None:
            return self.hidden
        return tuple(f.name for f in features if f.width > settings.max_categories)

    def _visible(self, settings: BoostingConfig, train: Rows) -> tuple[bool, ...]:
        features, constant = train.features, _constant_scores(train)
        hidden, used = set(self._hidden(settings, features)), self.used or [True] * len(features)
        return tuple(
            bool(is_used)
            and not (feature.width and feature.name in hidden)
            and feature not in constant
            for feature, is_used in zip(features, used, strict=True)
        )

    def _as_fit(
        self, grown: BoostedForest, settings: BoostingConfig, train: Rows
    ) -> Fit[ForestLinear]:
        constant = ForestLinear(train.features, 0.0, {}, negative_rate=train.negative_rate)
        start, forest = self.start or constant, grown.forest
        predictor = replace(start, forest=forest, weights={"leaves": forest.values} | start.weights)
        hidden = self._hidden(settings, train.features)
        chosen = ForestChoices(settings=settings, trees=len(forest.widths), hidden=hidden)
        return Fit(predictor, Choices(forest=chosen), grown.curve)


def _constant_scores(rows: Rows) -> list[Feature]:
    """Those of a column that tells nothing. They would change which features each tree draws."""
    scores = [(j, feature) for j, feature in enumerate(rows.features) if feature.rising]
    sample = rows[:: len(rows) // 10_000 + 1]
    return [feature for j, feature in scores if np.ptp(sample.matrix[:, j]) == 0]
