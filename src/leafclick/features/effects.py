"""Entity effects: an online Bayesian logistic model with Gaussian weights for each category.

Each value of a field has a lasting weight, and two that revert to their prior over days and over
hours (Ornstein-Uhlenbeck processes). Their sum is the value's *effect*. A row updates its weights
by assumed-density filtering, as BOPR does (He et al., section 3), here with one Newton step on the
logistic loss. Each field has its own prior variances, which `tune_variances` fits.

An entity with a list in it is one field with a key for each value, and its effect is their sum.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leafclick.features.component import Component, HistoryConfig, Outcomes, Viewpoints
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows, key_fields, list_fields
from leafclick.features.rounding import rounded
from leafclick.features.states import NO_TIME
from leafclick.features.store import Draft, number_keys
from leafclick.jit import njit
from leafclick.schema import DAY, HOUR, MOST_VALUES, Array

HALF_LIVES = (math.inf, 3.0 * DAY, 2.0 * HOUR)  # one for each of a value's weights
WEIGHTS = len(HALF_LIVES)
# The columns of a state. Weight w has its mean at MEAN + 2 * w, and its variance after that.
TIME, MEAN, VARIANCE = range(3)
WIDTH = 1 + 2 * WEIGHTS
INTERCEPT = -1  # a field that has the same key on every row, and so follows the log's drift
LARGEST_SHIFT = 2.0  # of a row's log-odds, by its own label; a heavy row could overshoot
SUM = "entity effects: sum"

ENTITY_VARIANCES, CATEGORY_VARIANCES = (0.03, 0.01, 0.01), (0.005, 0.0, 0.0)  # to tune from
STEPS, LARGEST_STEP, DAMPING = 7, 1.5, 3.0  # of the tuning, in log-variances


class Effects(Component):
    name = "effects"

    @property
    def state_width(self) -> int:
        return WIDTH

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
        _learn(draft, outcomes, outcomes.offsets, self._priors, fields, self.retention, is_rounded)

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        _write_features(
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
        return _posteriors(states, view.ends, view.now, self._priors, fields, self.retention)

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
        log_odds, slopes = _progressive(key_numbers, outcomes, offsets, cutoffs, variances, fields)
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


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _belief(state: Array, weight: int, prior: float, idle: float) -> tuple[float, float]:
    """The mean and the variance of one weight, `idle` after its state was written."""
    if prior == 0 or idle == np.inf:
        return 0.0, prior
    kept = np.exp2(-idle / HALF_LIVES[weight]) if weight else 1.0
    mean, variance = state[MEAN + 2 * weight], state[VARIANCE + 2 * weight]
    return kept * mean, prior + kept * kept * (variance - prior)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _idle(state: Array, now: float, end: float, retention: float) -> float:
    """How long ago a state was written; for ever, if its key has been forgotten."""
    return now - state[TIME] if state[TIME] >= end - retention else np.inf


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _is_spare(fields: Array, key: int, idle: float) -> bool:
    """Whether this is a list's second or later value, and nothing is known of it. Most such places
    are empty, so they add no variance."""
    return idle == np.inf and key > 0 and fields[key] == fields[key - 1]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _advance(old: Array, new: Array, time: float, priors: Array, retention: float) -> None:
    """Write in `new` what is believed of a key at `time`, before that row's label is known."""
    idle = time - old[TIME]
    idle = np.inf if idle > retention else idle
    new[TIME] = time
    for weight in range(WEIGHTS):
        mean, variance = _belief(old, weight, priors[weight], idle)
        new[MEAN + 2 * weight], new[VARIANCE + 2 * weight] = mean, variance


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _observe(
    states: Array, targets: Array, offset: float, label: float, impressions: float, is_rounded: bool
) -> None:
    """Update the states of one row's keys with its label."""
    log_odds, spread = offset, 0.0  # the mean and the variance of the row's log-odds
    for target in targets:
        if target >= 0:
            for weight in range(WEIGHTS):
                log_odds += states[target, MEAN + 2 * weight]
                spread += states[target, VARIANCE + 2 * weight]
    p = 1 / (1 + math.exp(-log_odds))
    curvature = impressions * p * (1 - p)
    # A weight's mean moves by `pull` times its variance, which loses `shrink` times its square.
    pull = impressions * (label - p) / (1 + curvature * spread)
    pull /= max(1.0, abs(pull) * spread / LARGEST_SHIFT)
    shrink = curvature / (1 + curvature * spread)
    for target in targets:
        if target < 0:
            continue
        for weight in range(WEIGHTS):
            mean = states[target, MEAN + 2 * weight]
            variance = states[target, VARIANCE + 2 * weight]
            new_mean, new_variance = mean + variance * pull, variance * (1 - variance * shrink)
            if is_rounded:
                new_mean, new_variance = rounded(new_mean, mean), rounded(new_variance, variance)
            states[target, MEAN + 2 * weight] = new_mean
            states[target, VARIANCE + 2 * weight] = new_variance


@njit(cache=True, nogil=True, _nrt=False)
def _learn(
    draft: Draft,
    outcomes: Outcomes,
    offsets: Array,
    priors: Array,
    fields: Array,
    retention: float,
    is_rounded: bool,
) -> None:
    states = draft.table.states
    for row, targets in enumerate(draft.targets):
        time = outcomes.times[row]
        for key, new in enumerate(targets):
            if new >= 0:
                _advance(states[new - 1], states[new], time, priors[fields[key]], retention)
        label, impressions = outcomes.labels[row], outcomes.weights[row]
        _observe(states, targets, offsets[row], label, impressions, is_rounded)


@njit(cache=True, nogil=True)
def _write_features(
    out: Array,
    column: int,
    states: Array,
    ends: Array,
    now: Array,
    offsets: Array,
    priors: Array,
    fields: Array,
    own_effects: Array,
    retention: float,
) -> None:
    effects = np.empty(len(priors))
    for row in range(len(states)):
        effects[:], spread = 0.0, 0.0
        for key, field in enumerate(fields):
            state = states[row, key, 0]
            idle = _idle(state, now[row], ends[row], retention)
            if _is_spare(fields, key, idle):
                continue
            for weight in range(WEIGHTS):
                mean, variance = _belief(state, weight, priors[field, weight], idle)
                effects[field] += mean
                spread += variance
        total = effects.sum()
        out[row, column], out[row, column + 1] = offsets[row] + total, spread
        out[row, column + 2] = total
        for feature, field in enumerate(own_effects):
            out[row, column + 3 + feature] = effects[field]


@njit(cache=True, nogil=True)
def _posteriors(
    states: Array, ends: Array, now: Array, priors: Array, fields: Array, retention: float
) -> tuple[Array, Array]:
    means, variances = np.zeros(states.shape[:2]), np.zeros(states.shape[:2])
    for row in range(len(states)):
        for key, field in enumerate(fields):
            state = states[row, key, 0]
            idle = _idle(state, now[row], ends[row], retention)
            if _is_spare(fields, key, idle):
                continue
            for weight in range(WEIGHTS):
                mean, variance = _belief(state, weight, priors[field, weight], idle)
                means[row, key] += mean
                variances[row, key] += variance
    return means, variances


@njit(cache=True, nogil=True)
def _progressive(
    key_numbers: Array,
    outcomes: Outcomes,
    offsets: Array,
    cutoffs: Array,
    priors: Array,
    fields: Array,
) -> tuple[Array, Array]:
    """Each row's log-odds from the rows before its cutoff, and their slope in each log-variance.

    The slope is approximate: a weight's mean grows with its prior variance as far as the prior
    still decides it. Each key has one state here, which is updated in place.
    """
    times, states = outcomes.times, np.full((key_numbers.max() + 1, WIDTH), NO_TIME)
    log_odds, slopes = offsets.copy(), np.zeros((len(times), (priors > 0).sum()), np.float32)
    slope_of = np.cumsum(priors > 0).reshape(priors.shape) - 1  # a weight's column of `slopes`
    learnt = 0
    for row in range(len(times)):
        while learnt < row and times[learnt] < cutoffs[row]:
            for column, field in enumerate(fields):
                key = key_numbers[learnt, column]
                if key >= 0:
                    _advance(states[key], states[key], times[learnt], priors[field], np.inf)
            label, impressions = outcomes.labels[learnt], outcomes.weights[learnt]
            _observe(states, key_numbers[learnt], offsets[learnt], label, impressions, False)
            learnt += 1
        for column, field in enumerate(fields):
            key = key_numbers[row, column]
            idle = times[row] - states[key, TIME] if key >= 0 else np.inf
            for weight in range(WEIGHTS):
                prior = priors[field, weight]
                if prior > 0:
                    mean, variance = _belief(states[key], weight, prior, idle)
                    log_odds[row] += mean
                    slope = slope_of[field, weight]
                    slopes[row, slope] += mean * variance / prior
    return log_odds, slopes
