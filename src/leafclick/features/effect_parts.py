"""The features that pool every column's entity effects, taken apart again to explain a score.

A pooled feature has a *part* for each field of the effects, and three more: the log-wide click
rate, the row's position, and the size of its slate.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from leafclick.features.component import Viewpoints
from leafclick.features.effects import SUM, Effects
from leafclick.features.feature import Feature
from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.features.slates import DISTANCE, RANK, group_rows
from leafclick.features.totals import Totals
from leafclick.schema import Array

LOG_ODDS, VARIANCE = "entity effects: log-odds", "entity effects: variance"
LOG_WIDE, POSITION = -3, -2  # among the last parts; that of the slate's size follows
# The terms that add up to the effects' log-odds: an effect for each field, and then these.
INTERCEPT, OVERALL_RATE, CONTEXT = -3, -2, -1


class UnpooledEffects(Effects):
    """Reads the effects' store. Its features are the terms of the log-odds, and then the variance
    of each effect, the intercept's included."""

    @cached_property
    def features(self) -> list[Feature]:
        count = 2 * len(self.config.variances) + 2
        return [Feature(f"unpooled effects: {k}", "historical", "number") for k in range(count)]

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        terms, variances = _split(out[:, column : column + len(self.features)])
        terms[:, :OVERALL_RATE], variances[:] = self.by_field(states, view)
        terms[:, OVERALL_RATE] = _logit(view.click_rates)
        terms[:, CONTEXT] = view.offsets - terms[:, OVERALL_RATE]


class EffectParts:
    """`typical` is what `typical_terms` gave. A model that was saved without it takes a typical
    row to have no effects, and the click rate of its training rows."""

    def __init__(self, featurizer: Featurizer, typical: Sequence[float], click_rate: float) -> None:
        self.featurizer = _unpooling(featurizer)  # makes the matrix that `of` takes
        self.fields = _fields(featurizer)
        self._typical = np.array(typical or [0.0] * (len(self.fields) + 3), np.float32)
        if not typical:
            self._typical[OVERALL_RATE] = _logit(np.array(click_rate))

    def of(self, unpooled: Array, slates: Array) -> dict[str, Array]:
        """The parts of each pooled feature, by its name, for rows in whole slates.

        They add up to how far the feature is from its typical value, and a rank's do so roughly.
        Those of the variance add up to the variance.
        """
        terms, variances = _split(_history_columns(self.featurizer, unpooled))
        terms = np.nan_to_num(terms - self._typical)  # the first rows of a log have no rates
        of_sum = _padded(terms[:, :OVERALL_RATE])
        parts = {SUM: of_sum, LOG_ODDS: of_sum.copy(), VARIANCE: _padded(variances)}
        context, schema = terms[:, CONTEXT:], self.featurizer.schema
        # The mean over a slate's positions is put down to its size, and the rest to the position.
        of_size = _slate_means(context, slates) if schema.slate else np.zeros_like(context)
        parts[LOG_ODDS][:, LOG_WIDE] += terms[:, OVERALL_RATE]
        parts[LOG_ODDS][:, POSITION:] = np.hstack([context - of_size, of_size])
        if schema.slate:
            parts[SUM + DISTANCE] = (of_sum - _slate_means(of_sum, slates)).round(6)
            parts[SUM + RANK] = _as_ranks(parts[SUM + DISTANCE], slates)
        return parts


def typical_terms(featurizer: Featurizer, rows: KeyedRows, means: Array) -> tuple[float, ...]:
    """The mean of each term, from the `means` of the features over the training rows.

    Where no feature tells it, it is the mean over `rows`, as the history sees them now.
    """
    unpooling, fields = _unpooling(featurizer), _fields(featurizer)
    terms, _ = _split(_history_columns(unpooling, unpooling.as_served(rows)))
    typical = np.average(np.nan_to_num(terms), axis=0, weights=rows.weights)
    mean = {feature.name: value for feature, value in zip(featurizer.features, means, strict=True)}
    for field in featurizer.history.config.own_effects:
        typical[field] = mean[f"{' & '.join(fields[field])}: effect"]
    typical[INTERCEPT] = mean[SUM] - typical[:INTERCEPT].sum()
    typical[OVERALL_RATE] = mean[LOG_ODDS] - mean[SUM] - typical[CONTEXT]
    return tuple(np.nan_to_num(typical).round(6).tolist())


def _fields(featurizer: Featurizer) -> list[tuple[str, ...]]:
    return Effects(featurizer.schema, featurizer.history.config).fields


def _unpooling(featurizer: Featurizer) -> Featurizer:
    history = featurizer.history
    components = tuple(kind(history.schema, history.config) for kind in (Totals, UnpooledEffects))
    return featurizer.with_history(replace(history, components=components))


def _history_columns(featurizer: Featurizer, matrix: Array) -> Array:
    start = featurizer.features.index(featurizer.history.features[0])
    return matrix[:, start : start + len(featurizer.history.features)]


def _split(columns: Array) -> list[Array]:
    """Views of the terms and of the variances, which are two fewer."""
    return np.hsplit(columns, [columns.shape[1] // 2 + 1])


def _padded(of_effects: Array) -> Array:
    """With zeros for the position and the slate's size. The intercept is the log-wide part."""
    return np.pad(of_effects, [(0, 0), (0, 2)])


def _logit(rates: Array) -> Array:
    return np.log(rates / (1 - rates))


def _slate_means(values: Array, slates: Array) -> Array:
    order, starts = group_rows(slates)
    sizes, means = np.diff(starts), np.empty_like(values)
    sums = np.add.reduceat(values[order], starts[:-1])
    means[order] = (sums / sizes[:, None]).repeat(sizes, axis=0)
    return means


def _as_ranks(distances: Array, slates: Array) -> Array:
    """Ranks run from 0 to 1, so their standard deviation is that of a uniform distribution."""
    variances = _slate_means(distances.sum(axis=1, keepdims=True) ** 2, slates)
    spread = np.sqrt(12 * variances)
    return np.divide(distances, spread, out=np.zeros_like(distances), where=spread > 1e-6)
