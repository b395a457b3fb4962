"""The arithmetic of the entity effects (`effects.py`): each weight's Gaussian belief, how it fades
with time, and how a label changes it."""

import math

import numpy as np

from leafclick.features.component import Outcomes
from leafclick.features.rounding import rounded
from leafclick.features.states import NO_TIME
from leafclick.features.store import Draft
from leafclick.jit import njit
from leafclick.schema import DAY, HOUR, Array

HALF_LIVES = (math.inf, 3.0 * DAY, 2.0 * HOUR)  # one for each of a value's weights
WEIGHTS = len(HALF_LIVES)
# The columns of a state. Weight w has its mean at MEAN + 2 * w, and its variance after that.
TIME, MEAN, VARIANCE = range(3)
WIDTH = 1 + 2 * WEIGHTS
LARGEST_SHIFT = 2.0  # of a row's log-odds, by its own label; a heavy row could overshoot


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
def learn(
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
def write_features(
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
def posteriors(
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
def progressive(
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
