"""Entity effects: an online Bayesian logistic model with a Gaussian weight for each category.

Each value of a field has a lasting weight, and two that revert to their prior over hours and over
days. One row updates them by assumed-density filtering, as in BOPR (He et al., section 3). Each
field has its own prior variances, which `tune_variances` fits to the progressive log loss.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leafclick.jit import njit
from leafclick.schema import DAY, HOUR, Array

HALF_LIVES = (math.inf, 3.0 * DAY, 2.0 * HOUR)
WIDTH = 1 + 2 * len(HALF_LIVES)  # a state's time, then a mean and a variance for each half-life
ENTITY_VARIANCES, CATEGORY_VARIANCES = (0.03, 0.01, 0.01), (0.005, 0.0, 0.0)  # to tune from
LARGEST_SHIFT = 2.0  # of a row's log-odds, by its own label; a heavy weight could overshoot
STEPS, LARGEST_STEP, DAMPING = 7, 1.5, 3.0  # of the tuning, in log-variances


class Observations(NamedTuple):
    """Labelled rows in time order. `offsets` are the log-odds of their contexts."""

    times: Array
    offsets: Array
    labels: Array
    weights: Array


def tune_variances(
    slots: Array, rows: Observations, cutoffs: Array, is_entity: Sequence[bool]
) -> Array:
    """The (fields, half-lives) prior variances, by Gauss-Newton steps on the progressive loss.

    `slots` numbers each row's categories. A row is predicted from the rows before its cutoff, as
    it would be when served, so a weight earns variance only if it outlasts a refresh.
    """
    variances = np.array([ENTITY_VARIANCES if e else CATEGORY_VARIANCES for e in is_entity])
    tuned, best, lowest = variances > 0, variances, np.inf
    for _ in range(STEPS):
        log_odds, slopes = _progressive(slots, *rows, cutoffs, variances)
        loss = rows.weights @ (np.logaddexp(0, log_odds) - rows.labels * log_odds)
        if loss >= lowest:
            break
        best, lowest, p = variances, loss, 1 / (1 + np.exp(-log_odds))
        gradient = (rows.weights * (rows.labels - p)).astype(np.float32) @ slopes
        slopes *= np.sqrt(rows.weights * p * (1 - p))[:, None]
        step = np.linalg.solve(slopes.T @ slopes + DAMPING * np.eye(len(gradient)), gradient)
        variances = variances.copy()
        variances[tuned] *= np.exp(np.clip(step, -LARGEST_STEP, LARGEST_STEP))
    return np.array([[float(f"{variance:.2g}") for variance in field] for field in best])


@njit(cache=True, nogil=True)
def _belief(
    states: Array, at: int, k: int, prior: float, idle: float, retention: float
) -> tuple[float, float]:
    """The mean and the variance of one weight, `idle` after its last update."""
    if prior == 0 or not idle <= min(retention, 1e300):
        return 0.0, prior
    kept = np.exp2(-idle / HALF_LIVES[k]) if k else 1.0
    return kept * states[at, 1 + 2 * k], prior + kept * kept * (states[at, 2 + 2 * k] - prior)


@njit(cache=True, nogil=True)
def _learn_row(
    states: Array,
    places: Array,
    back: int,
    time: float,
    offset: float,
    label: float,
    weight: float,
    variances: Array,
    retention: float,
) -> None:
    """Write the states at `places`, from those that lie `back` before them."""
    mean, variance = offset, 0.0
    for f, at in enumerate(places):
        if at >= 0:
            idle, states[at, 0] = time - states[at - back, 0], time
            for k in range(len(HALF_LIVES)):
                m, v = _belief(states, at - back, k, variances[f, k], idle, retention)
                states[at, 1 + 2 * k], states[at, 2 + 2 * k] = m, v
                mean, variance = mean + m, variance + v
    p = 1 / (1 + math.exp(-mean))
    curvature = weight * p * (1 - p)
    pull = weight * (label - p) / (1 + curvature * variance)
    pull /= max(1.0, abs(pull) * variance / LARGEST_SHIFT)
    shrink = curvature / (1 + curvature * variance)
    for at in places:
        for k in range(len(HALF_LIVES) if at >= 0 else 0):
            v = states[at, 2 + 2 * k]
            states[at, 1 + 2 * k] += v * pull
            states[at, 2 + 2 * k] = v * (1 - v * shrink)


@njit(cache=True, nogil=True)
def learn(
    states: Array,
    places: Array,
    times: Array,
    offsets: Array,
    labels: Array,
    weights: Array,
    variances: Array,
    retention: float,
) -> None:
    """Write the states after each row, each from the one before it."""
    for i in range(len(places)):
        row = times[i], offsets[i], labels[i], weights[i]
        _learn_row(states, places[i], 1, row[0], row[1], row[2], row[3], variances, retention)


@njit(cache=True, nogil=True)
def write_features(
    out: Array,
    column: int,
    states: Array,
    now: Array,
    expiry: Array,
    offsets: Array,
    variances: Array,
    listed: Array,
) -> None:
    """For each row: its log-odds, their variance, the sum of its effects, and the `listed` ones."""
    effects = np.empty(states.shape[1])
    for i in range(len(states)):
        row, variance = states[i], 0.0
        for f in range(len(row)):
            effects[f] = 0.0
            idle = now[i] - row[f, 0] if row[f, 0] >= expiry[i] else np.inf
            for k in range(len(HALF_LIVES)):
                m, v = _belief(row, f, k, variances[f, k], idle, np.inf)
                effects[f] += m
                variance += v
        total = effects.sum()
        out[i, column], out[i, column + 1], out[i, column + 2] = offsets[i] + total, variance, total
        for e, f in enumerate(listed):
            out[i, column + 3 + e] = effects[f]


@njit(cache=True, nogil=True)
def _progressive(
    slots: Array,
    times: Array,
    offsets: Array,
    labels: Array,
    weights: Array,
    cutoffs: Array,
    variances: Array,
) -> tuple[Array, Array]:
    """Each row's log-odds from the rows before its cutoff, and their slope in each log-variance.

    A weight's mean grows with its prior variance as far as the prior still decides it.
    """
    states = np.full((slots.max() + 1, WIDTH), -np.inf)
    log_odds, slopes = offsets.copy(), np.zeros((len(slots), (variances > 0).sum()), np.float32)
    n = 0
    for i in range(len(slots)):
        while n < i and times[n] < cutoffs[i]:
            row = times[n], offsets[n], labels[n], weights[n]
            _learn_row(states, slots[n], 0, row[0], row[1], row[2], row[3], variances, np.inf)
            n += 1
        j = 0
        for f, at in enumerate(slots[i]):
            for k in range(len(HALF_LIVES)):
                if variances[f, k] > 0:
                    idle = times[i] - states[at, 0] if at >= 0 else np.inf
                    m, v = _belief(states, at, k, variances[f, k], idle, np.inf)
                    log_odds[i] += m
                    slopes[i, j] = m * v / variances[f, k]
                    j += 1
    return log_odds, slopes
