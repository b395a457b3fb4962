"""Entity effects: an online Bayesian logistic model with Gaussian weights for each category.

Each value of a field has a lasting weight, and two that revert to their prior over days and over
hours (Ornstein-Uhlenbeck processes). Their sum is the value's *effect*. A row updates its weights
by assumed-density filtering, as BOPR does (He et al., section 3), here with one Newton step on the
logistic loss. Each field has its own prior variances, which `tune_variances` fits.

An entity with a list in it is one field with a key for each value, and its effect is their sum.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leafclick.features import beliefs
from leafclick.features.component import Component, HistoryConfig, Outcomes, Viewpoints
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows, key_fields, list_fields
from leafclick.features.store import Draft, number_keys
from leafclick.schema import MOST_VALUES, Array

INTERCEPT = -1  # a field that has the same key on every row, and so follows the log's drift
SUM = "entity effects: sum"

ENTITY_VARIANCES, CATEGORY_VARIANCES = (0.03, 0.01, 0.01), (0.005, 0.0, 0.0)  # to tune from
STEPS, LARGEST_STEP, DAMPING = 7, 1.5, 3.0  # of the tuning, in log-variances


class Effects(Component):
    name = "effects"

    @property
    def state_width(self) -> int:
        return beliefs.WIDTH

    @cached_property
    def fields(self) -> list[tuple[str, ...]]:
        """The columns of each field. The intercept follows them, as the last row of `variances`."""
        return [*key_fields(self.schema), *self.schema.list_entities]

    @cached_property
    def field_of_key(self) -> Array:
        """For each column of `keys`, the number of its field."""
        plain, lists = len(key_fields(self.schema)), len(self.schema.list_entities)
        key_counts = [1] * plain + [MOST_VALUES] * lists + [1]
        return np.repeat(np.arange(len(key_counts)), key_counts)

    @cached_property
    def features(self) -> list[Feature]:
        if not self.config.variances:
            return []
        names = "entity effects: log-odds", "entity effects: variance", SUM
        features = [Feature(name, "historical", "number") for name in names]
        for field in self.config.own_effects:
            columns = self.fields[field]
            name = f"{' & '.join(columns)}: effect"
            features.append(Feature(name, "historical", "number", columns))
        return features

    def keys(self, rows: KeyedRows) -> Array:
        return self.field_keys(rows, self._key_columns, self.field_of_key)

    def learn(self, draft: Draft, outcomes: Outcomes) -> None:
        fields, is_rounded = self.field_of_key, self.config.rounded
        beliefs.learn(
            draft, outcomes, outcomes.offsets, self._priors, fields, self.retention, is_rounded
        )

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        beliefs.write_features(
            out,
            column,
            states,
            view.ends,
            view.now,
            view.offsets,
            self._priors,
            self.field_of_key,
            self._own_effects,
            self.retention,
        )

    def posterior_variances(self, states: Array, view: Viewpoints) -> Array:
        """How unsure it is of each row's effects, as an array like `keys`."""
        return self._by_key(states, view)[1]

    def by_field(self, states: Array, view: Viewpoints) -> tuple[Array, Array]:
        """The mean and the variance of each row's effect in each field, the intercept's last."""
        starts = np.flatnonzero(np.diff(self.field_of_key, prepend=-1))
        means, variances = self._by_key(states, view)
        return np.add.reduceat(means, starts, axis=1), np.add.reduceat(variances, starts, axis=1)

    def _by_key(self, states: Array, view: Viewpoints) -> tuple[Array, Array]:
        fields = self.field_of_key
        return beliefs.posteriors(states, view.ends, view.now, self._priors, fields, self.retention)

    def tuned(
        self, rows: KeyedRows, outcomes: Outcomes, cutoffs: Array, wide: Sequence[int], fast: bool
    ) -> HistoryConfig:
        """The settings with effects on, and with the prior variances that best predict these rows.

        The entities get a feature each, and so do the `wide` fields, which have many categories.
        Without `fast`, no field has the weight that fades within hours.
        """
        entities = (*self.schema.entities, *self.schema.list_entities)
        is_entity = [columns in entities for columns in self.fields]
        key_numbers = number_keys(self.keys(rows))[1]
        start = [ENTITY_VARIANCES if entity else CATEGORY_VARIANCES for entity in is_entity]
        variances = np.array([*start, ENTITY_VARIANCES])  # the intercept is last
        if not fast:
            variances[:, -1] = 0
        variances = tune_variances(key_numbers, outcomes, cutoffs, variances, self.field_of_key)
        own = sorted({*np.flatnonzero(is_entity).tolist(), *wide})
        changes = {"variances": variances.tolist(), "own_effects": own}
        return HistoryConfig(**self.config.model_dump() | changes)

    @cached_property
    def _key_columns(self) -> Array:
        count = len(key_fields(self.schema)) + len(list_fields(self.schema))
        return np.append(np.arange(count), INTERCEPT)

    @cached_property
    def _priors(self) -> Array:
        return np.array(self.config.variances)

    @cached_property
    def _own_effects(self) -> Array:
        return np.array(self.config.own_effects, np.int64)


def is_effect(feature: Feature) -> bool:
    return feature.name.startswith("entity effects: ") or feature.name.endswith(": effect")


def tune_variances(
    key_numbers: Array, outcomes: Outcomes, cutoffs: Array, variances: Array, fields: Array
) -> Array:
    """Better (fields, weights) prior variances, by damped Gauss-Newton steps on the log loss.
    Those that are zero stay so. `fields` has the field of each column of `key_numbers`.

    The loss is that of progressive validation: a row is predicted from the rows before its cutoff,
    as it would be when served. A weight therefore earns variance only if it outlasts a refresh.
    """
    is_tuned, best, lowest_loss = variances > 0, variances, np.inf
    labels, weights, offsets = outcomes.labels, outcomes.weights, outcomes.offsets
    for _ in range(STEPS):
        log_odds, slopes = beliefs.progressive(
            key_numbers, outcomes, offsets, cutoffs, variances, fields
        )
        loss = weights @ (np.logaddexp(0, log_odds) - labels * log_odds)
        if loss >= lowest_loss:
            break
        best, lowest_loss, p = variances, loss, 1 / (1 + np.exp(-log_odds))
        gradient = (weights * (labels - p)).astype(np.float32) @ slopes
        slopes *= np.sqrt(weights * p * (1 - p))[:, None]
        step = np.linalg.solve(slopes.T @ slopes + DAMPING * np.eye(len(gradient)), gradient)
        variances = variances.copy()
        variances[is_tuned] *= np.exp(np.clip(step, -LARGEST_STEP, LARGEST_STEP))
    return np.array([[float(f"{variance:.2g}") for variance in field] for field in best])
