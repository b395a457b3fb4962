"""The entity effects against brute force and the exact posterior."""

import numpy as np
import pytest
from histories import (
    MINUTE,
    RETENTION,
    STALENESS,
    blank,
    expected_rate,
    make_log,
    named,
    replayed,
    tagged,
)
from scipy.integrate import trapezoid
from scipy.special import expit, logit
from scipy.stats import norm

from leafclick.features import effects
from leafclick.features.beliefs import LARGEST_SHIFT, WIDTH
from leafclick.features.component import HistoryConfig, Outcomes
from leafclick.features.store import StateStore
from leafclick.schema import DAY, HOUR, LABEL, SECOND, TIME, WEIGHT


class Beliefs:
    """The entity effects, from their definition: every weight is aged at every step, and a row is
    a Kalman update of all of them with a full covariance matrix, of which the diagonal is kept."""

    PRIOR, HALF_LIVES = np.array([0.1, 0.05, 0.02]), np.array([np.inf, 3 * DAY, 2 * HOUR])

    def __init__(self):
        self.time, self.weights, self.last_seen = 0, {}, {}

    def keys(self, row):
        fields = [("user",), ("ad",), ("user", "ad"), ()]
        return [(f, *(row[c] for c in f)) if all(row[c] for c in f) else None for f in fields]

    def aged(self, key, now, forgotten_before):
        if key is None or self.last_seen.get(key, -np.inf) < forgotten_before:
            return np.zeros(3), self.PRIOR
        kept, (mean, variance) = 0.5 ** ((now - self.time) / self.HALF_LIVES), self.weights[key]
        return kept * mean, kept**2 * variance + (1 - kept**2) * self.PRIOR

    def learn(self, row, expected):
        now, keys = row[TIME], list(filter(None, self.keys(row)))
        every = {*self.weights, *keys}
        self.weights = {key: self.aged(key, now, now - RETENTION) for key in every}
        self.time = now
        mean, variance = np.hstack([self.weights[key] for key in keys])
        p = expit(logit(expected) + mean.sum())
        covariance = np.linalg.inv(np.diag(1 / variance) + row[WEIGHT] * p * (1 - p))
        step = covariance.sum(axis=1) * row[WEIGHT] * (row[LABEL] - p)
        assert abs(step.sum()) < LARGEST_SHIFT
        for k, key in enumerate(keys):
            own = slice(3 * k, 3 * k + 3)
            self.weights[key] = (mean + step)[own], np.diag(covariance)[own]
            self.last_seen[key] = now


@pytest.mark.parametrize(("lag", "refresh"), [(0, 0), (10, 25), (95, 240)])
def test_effects_with_both_fading_weights_equal_brute_force(lag, refresh):
    log, period = make_log(lag), max(refresh * MINUTE, 1)
    rows, beliefs, known, expected = log.to_pylist(), Beliefs(), 0, []
    for row in rows:
        while rows[known][TIME] < row[TIME] // period * period - lag * MINUTE:
            beliefs.learn(rows[known], expected_rate(rows[:known]))
            known += 1
        end = beliefs.time + 1
        now = min(row[TIME], end + lag * MINUTE + STALENESS)
        aged = np.array([beliefs.aged(key, now, end - RETENTION) for key in beliefs.keys(row)])
        own, offset = aged[:, 0].sum(axis=1), logit(expected_rate(rows[:known]))
        log_odds = offset + own.sum() if known else np.nan
        expected.append([log_odds, aged[:, 1].sum(), own.sum(), own[0], own[2]])
    matrix, _ = replayed(blank(f"{lag}m"), log, f"{refresh}m", chunk=17)
    assert np.ptp(matrix[:, -1]) > 0.1
    np.testing.assert_allclose(matrix[:, -5:], expected, rtol=1e-5, atol=1e-6)


class TagBeliefs(Beliefs):
    def keys(self, row):
        tastes = [("taste", row["user"], tag) for tag in row["tags"] if row["user"]]
        return [*super().keys(row), *tastes]


def test_each_value_of_a_list_has_an_effect_wherever_it_stands_in_the_list():
    log, featurizer = tagged(0)
    rows, beliefs, known, expected = log.to_pylist(), TagBeliefs(), 0, []
    for row in rows:
        while rows[known][TIME] < row[TIME]:
            beliefs.learn(rows[known], expected_rate(rows[:known]))
            known += 1
        end = beliefs.time + 1
        now = min(row[TIME], end + STALENESS)
        means = [beliefs.aged(key, now, end - RETENTION)[0].sum() for key in beliefs.keys(row)]
        expected.append([sum(means), sum(means[4:])])
    matrix, learnt = replayed(featurizer, log, chunk=17)
    sums, tastes = np.array(expected).T
    assert np.ptp(tastes) > 0.1
    np.testing.assert_allclose(named(featurizer, matrix, effects.SUM)[:, 0], sums, atol=1e-6)

    history, last = learnt.history, learnt.keyed(log[-20:])
    view = history.viewpoints(last.contexts, *history.served(last.times))
    component = history.components[-1]
    states = history.stores["effects"].before(component.keys(last), view.ends)
    means, variances = component.by_field(states, view)
    pooled = named(learnt, learnt.as_served(last), "entity effects: ")
    np.testing.assert_allclose(pooled[:, 1:], np.c_[variances.sum(1), means.sum(1)], atol=1e-6)


def test_an_effect_is_close_to_the_exact_posterior():
    labels = (np.random.default_rng(0).random(300) < 0.4) * 1.0
    draft, ones = StateStore(WIDTH).draft(np.ones((300, 1), np.uint64)), np.ones(300)
    config = HistoryConfig(windows=[], smoothing=1, variances=[[0.3, 0, 0]])
    effects.Effects(blank().schema, config).learn(draft, Outcomes(ones, labels, ones, 0.2 * ones))
    states = draft.table.states
    w = np.linspace(-3, 3, 2001)
    p = expit(logit(0.2) + w)
    density = norm.pdf(w, 0, 0.3**0.5) * p ** labels.sum() * (1 - p) ** (1 - labels).sum()
    density /= trapezoid(density, w)
    mean = trapezoid(w * density, w)
    assert states[-1, 1] == pytest.approx(mean, abs=0.03)
    assert states[-1, 2] == pytest.approx(trapezoid((w - mean) ** 2 * density, w), rel=0.1)


def test_tuning_finds_the_variance_of_each_field():
    rng = np.random.default_rng(0)
    slots, times = (
        rng.integers([0, 500], [500, 1000], (60_000, 2)),
        np.arange(60_000) * 10.0 * SECOND,
    )
    labels = rng.random(60_000) < expit(rng.normal(0, 0.3**0.5, 500)[slots[:, 0]] - 1)
    rows = Outcomes(times, labels * 1.0, np.ones(60_000), np.full(60_000, expit(-1)))
    real, none = effects.tune_variances(
        slots, rows, times, np.array([[0.005, 0, 0]] * 2), np.arange(2)
    )[:, 0]
    assert 0.2 < real < 0.45 and none < 0.005
