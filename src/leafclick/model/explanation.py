"""A score by the log's own columns: the features' contributions, credited to where they came from.

Most features come from one column, or one pair. Those that pool the entity effects are shared out
among their parts (`features/effect_parts.py`).
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from leafclick.features.effect_parts import EffectParts
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows
from leafclick.features.slates import compared_by
from leafclick.model.saved import ModelParts
from leafclick.schema import SLATE, Array
from leafclick.storage import chunks

Source = tuple[str, ...]  # a column of the log, or a pair of them
BASE: Source = ()
BATCH_ROWS = 2048  # explained at once


class Explainer:
    """`names` are the columns of an explanation: the log's, then its pairs, and last the base."""

    def __init__(self, model: ModelParts, click_rate: float) -> None:
        dataset, featurizer = model.dataset, model.featurizer
        self._predictor, self.featurizer, self.click_rate = model.predictor, featurizer, click_rate
        self._index = {feature.name: j for j, feature in enumerate(featurizer.features)}
        # A column such as a list becomes several of the typed log, and features name those.
        self._column = {typed: role.name for role in dataset.roles for typed in role.features()}
        self._time = (dataset.time.column,) if dataset.time else BASE
        self._slate = (dataset.slate,) if dataset.slate else self._time
        of_features = [self._source(f, featurizer.features) for f in featurizer.features]
        of_parts: list[Source] = []
        self.effects = None
        if featurizer.history.config.variances:
            typical = model.profile.effects if model.profile else ()
            self.effects = EffectParts(featurizer, typical, click_rate)
            position = (dataset.position,) if dataset.position else self._slate
            of_parts = [*map(self._named, self.effects.fields), self._time, position, self._slate]
        own = [*((name,) for name in dataset.features), self._time, self._slate]
        found = dict.fromkeys([*own, *of_parts, *of_features])
        self.sources = [*filter(None, found), BASE]
        self.names = _distinct([" & ".join(source) or "base" for source in self.sources])
        self.feature_sources = np.array([self.sources.index(source) for source in of_features])
        self._part_sources = [self.sources.index(source) for source in of_parts]

    def as_served(self, rows: KeyedRows, matrix: Array) -> Iterator[Array]:
        """The explanation of rows that are scored now, a batch at a time."""
        parts = {}
        if self.effects and len(rows):
            parts = self.effects.of(self.effects.featurizer.as_served(rows), rows.slates)
        for batch in chunks(len(rows), BATCH_ROWS):
            yield self.explain(matrix[batch], {name: p[batch] for name, p in parts.items()})

    def explain(self, matrix: Array, parts: Mapping[str, Array]) -> Array:
        """A column for each of `names`. `parts` are those that `effects` gives for these rows."""
        by_feature = self._predictor.contributions(matrix)
        out = np.zeros((len(matrix), len(self.sources)))
        for name, own in parts.items():
            j = self._index[name]
            shares = self._shared(by_feature[:, j], matrix, j, own)
            np.add.at(out.T, self._part_sources, shares.T)
            by_feature[:, j] -= shares.sum(axis=1)  # all of it, unless every part is zero
        np.add.at(out.T, [*self.feature_sources, -1], by_feature.T)
        return out

    def _shared(self, contribution: Array, matrix: Array, j: int, parts: Array) -> Array:
        """Each part gets its value times the model's slope in the feature `j`, so parts that
        cancel keep their signs. For a linear model that is all. What trees leave over is shared by
        the parts' sizes. The slope is measured over a step of all those sizes, up and down."""
        step = np.abs(parts).sum(axis=1)
        fractions = parts / np.where(step > 0, step, 1)[:, None]
        up, down = matrix.copy(), matrix.copy()
        up[:, j] += step
        down[:, j] -= step
        change = (self._predictor.log_odds(up) - self._predictor.log_odds(down)) / 2
        left_over = contribution - change * fractions.sum(axis=1)
        return change[:, None] * fractions + left_over[:, None] * np.abs(fractions)

    def _source(self, feature: Feature, features: Sequence[Feature]) -> Source:
        if SLATE in feature.columns:
            compared = compared_by(feature, features)
            return self._named(compared.columns) if compared and compared.columns else self._slate
        return self._named(feature.columns) or self._time

    def _named(self, typed: Sequence[str]) -> Source:
        return tuple(dict.fromkeys(self._column.get(name, name) for name in typed))


def _distinct(names: Sequence[str]) -> list[str]:
    """The log's own names come first, and so are kept.

    >>> _distinct(["base", "base_", "price", "base"])
    ['base', 'base_', 'price', 'base__']
    """
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct
