"""Historical features against brute force, under the rule for what a served model knows."""

import weakref

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import trapezoid
from scipy.special import expit, logit
from scipy.stats import norm, rankdata

from leafclick.features import effects
from leafclick.features.component import HistoryConfig, Outcomes
from leafclick.features.components import COMPONENTS
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keyed import key_fields
from leafclick.features.persistence import history_arrays
from leafclick.features.refresh import schedule
from leafclick.features.replay import Replay, replaying
from leafclick.features.store import StateStore
from leafclick.features.vocabulary import Vocabulary
from leafclick.schema import DAY, HOUR, LABEL, SECOND, SLATE, TIME, WEIGHT, Schema, value_columns
from leafclick.storage import chunks

MINUTE = 60 * SECOND
RETENTION, STALENESS = 3 * HOUR, 2 * HOUR
ROLES = {"user": "categorical", "ad": "categorical"}


def blank(lag="0s", retention="3h", newest=False, **declared):
    declared = {"roles": ROLES, "entities": [["user"], ["user", "ad"]]} | declared
    schema = Schema(timezone="UTC", lag=lag, **declared)
    config = HistoryConfig(
        windows=["30m", "2h"],
        smoothing=5,
        half_lives=["1h"],
        retention=retention,
        variances=[[0.1, 0.05, 0.02]] * (len(key_fields(schema)) + len(schema.list_entities) + 1),
        max_staleness=STALENESS,
        own_effects=[0, 2],
        components=tuple(COMPONENTS),
        rounded=newest,
        shuffled_ties=newest,
    )
    vocabularies = [Vocabulary(group, [[]] * len(group)) for group in key_fields(schema)]
    return Featurizer(vocabularies, History.empty(schema, config))


def make_log(seed, rows=120):
    rng = np.random.default_rng(seed)
    users = rng.choice(["a", "b", "ab", "rare", None], rows, p=[0.4, 0.3, 0.15, 0.05, 0.1])
    return pa.table(
        {
            LABEL: rng.integers(0, 2, rows, dtype=np.int8),
            TIME: np.sort(rng.integers(0, 90, rows)) * 10 * MINUTE,
            WEIGHT: rng.integers(1, 4, rows) * 1.0,
            "user": pa.array(users, pa.string()),
            "ad": rng.choice(["c", "bc"], rows),
        }
    )


def replayed(featurizer, log, refresh="0s", chunk=10**6):
    replay = Replay(featurizer, schedule(refresh, featurizer.history.lag))
    parts = [replay.transform(featurizer.keyed(log[part])) for part in chunks(len(log), chunk)]
    return np.vstack(parts), replay.finish()


def rate(rows):
    return (sum(r[WEIGHT] * r[LABEL] for r in rows) + 0.5) / (sum(r[WEIGHT] for r in rows) + 1)


def expected_rate(rows):
    clicks, shown = sum(r[WEIGHT] * r[LABEL] for r in rows), sum(r[WEIGHT] for r in rows)
    return (clicks + 2) / (shown + 2 / rate(rows))


def brute_force(log, row, cutoff, lag):
    known = [r for r in log if r[TIME] < cutoff]
    end = known[-1][TIME] + 1 if known else 0
    now = min(row[TIME], end + lag + STALENESS)
    settled = [r for r in known if r[TIME] < end // HOUR * HOUR]
    prior = rate(settled) if settled else np.nan
    for entity in (["user"], ["user", "ad"]):
        past = []
        for r in known:
            if all(r[c] is not None and r[c] == row[c] for c in entity):
                past = [*past, r] if past and r[TIME] - past[-1][TIME] <= RETENTION else [r]
        past = past if past and past[-1][TIME] >= end - RETENTION else []
        for window in (np.inf, 30 * MINUTE, 2 * HOUR):
            inside = [r for r in past if r[TIME] >= end - window]
            shown, clicks = (
                sum(r[WEIGHT] for r in inside),
                sum(r[WEIGHT] * r[LABEL] for r in inside),
            )
            yield from (shown, clicks, (clicks + 5 * prior) / (shown + 5))
        clicked = [r for r in past if r[LABEL]]
        for event in (past[-1:], past[:1], clicked[-1:]):
            yield (now - event[0][TIME]) / SECOND if event else np.nan
        decay = np.array([r[WEIGHT] * 0.5 ** ((now - r[TIME]) / HOUR) for r in past])
        clicks, expected = (decay @ [r[key] for r in past] for key in (LABEL, "expected"))
        yield np.log((clicks + 2) / (expected + 2))


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    chunk=st.integers(1, 130),
    lag=st.sampled_from([0, 10, 95]),
    refresh=st.sampled_from([0, 25, 240]),
)
def test_counters_equal_brute_force_at_any_refresh_and_chunk_size(seed, chunk, lag, refresh):
    log, period = make_log(seed), max(refresh * MINUTE, 1)
    rows = log.to_pylist()
    for i, row in enumerate(rows):
        row["expected"] = expected_rate(rows[:i])
    cutoffs = [row[TIME] // period * period - lag * MINUTE for row in rows]
    expected = [
        list(brute_force(rows, r, c, lag * MINUTE)) for r, c in zip(rows, cutoffs, strict=True)
    ]
    matrix, _ = replayed(blank(f"{lag}m"), log, f"{refresh}m", chunk)
    np.testing.assert_allclose(matrix[:, 4:30], expected, rtol=1e-5, atol=1e-6)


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
        assert abs(step.sum()) < effects.LARGEST_SHIFT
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


def tagged(seed):
    """A log whose rows have up to three tags, in any of the places, and a featurizer for it."""
    log, rng, names = make_log(seed), np.random.default_rng(seed), value_columns("tags")
    tags = [rng.permutation([*"wxyz"])[: rng.integers(4)].tolist() for _ in range(len(log))]
    for place, name in enumerate(names):
        values = [own[place] if place < len(own) else None for own in tags]
        log = log.append_column(name, pa.array(values, pa.string()))
    roles = ROLES | dict.fromkeys(names, "key")
    featurizer = blank(roles=roles, list_entities=[["user", "tags"]])
    return log.append_column("tags", pa.array(tags)), featurizer


def named(featurizer, matrix, prefix):
    return matrix[:, [feature.name.startswith(prefix) for feature in featurizer.features]]


@pytest.mark.parametrize("chunk", [1, 17, 200])
def test_a_lists_counters_are_the_sum_of_those_of_its_values(chunk):
    log, featurizer = tagged(chunk)
    found = named(featurizer, replayed(featurizer, log, chunk=chunk)[0], "user & tags: ")
    rows = log.to_pylist()
    for i, row in enumerate(rows):
        row["expected"] = expected_rate(rows[:i])
    for row, features in zip(rows, found, strict=True):
        known = [r for r in rows if r[TIME] < row[TIME]]
        end = known[-1][TIME] + 1 if known else 0
        now, past = min(row[TIME], end + STALENESS), []
        for tag in row["tags"] if row["user"] else []:
            own = []
            for r in (r for r in known if r["user"] == row["user"] and tag in r["tags"]):
                own = [*own, r] if own and r[TIME] - own[-1][TIME] <= RETENTION else [r]
            past += own if own and own[-1][TIME] >= end - RETENTION else []
        for k, window in enumerate((np.inf, 30 * MINUTE, 2 * HOUR)):
            inside = [r for r in past if r[TIME] >= end - window]
            counts = sum(r[WEIGHT] for r in inside), sum(r[WEIGHT] * r[LABEL] for r in inside)
            assert tuple(features[3 * k : 3 * k + 2]) == counts
        ages = [(now - r[TIME]) / SECOND for r in past] or [np.nan]
        of_clicks = [(now - r[TIME]) / SECOND for r in past if r[LABEL]] or [np.nan]
        decay = np.array([r[WEIGHT] * 0.5 ** ((now - r[TIME]) / HOUR) for r in past])
        clicks, expected = (decay @ [r[key] for r in past] for key in (LABEL, "expected"))
        rest = [min(ages), max(ages), min(of_clicks), np.log((clicks + 2) / (expected + 2))]
        np.testing.assert_allclose(features[9:], rest, rtol=1e-5, atol=1e-6)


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


def test_rounding_moves_no_feature_far_and_a_busy_key_keeps_learning():
    rng, rows = np.random.default_rng(0), 200_000
    labels = rng.random(rows) < np.where(np.arange(rows) < rows // 2, 0.01, 0.02)
    users = rng.integers(0, 50_000, rows).astype(str)
    log = {
        LABEL: labels * 1,
        TIME: np.arange(rows) * SECOND // 10,
        "user": users,
        "ad": ["a"] * rows,
    }
    exact, rounded = (
        replayed(blank(newest=newest, entities=[["user"], ["ad"], ["user", "ad"]]), pa.table(log))[
            0
        ]
        for newest in (False, True)
    )
    assert not np.array_equal(exact[:, -5:], rounded[:, -5:])
    np.testing.assert_allclose(rounded, exact, rtol=0, atol=0.02)


def test_the_order_of_rows_that_share_a_time_changes_nothing():
    log, rng = make_log(0, 400), np.random.default_rng(0)
    shuffled = log.take(np.lexsort([rng.random(400), log[TIME].to_numpy()]))

    def effects_learnt(rows, newest):
        return history_arrays(replayed(blank(newest=newest), rows, "1h", 30)[1].history)["effects"]

    assert np.array_equal(effects_learnt(log, True), effects_learnt(shuffled, True))
    assert not np.array_equal(effects_learnt(log, False), effects_learnt(shuffled, False))


def test_equal_rows_at_one_time_are_not_learnt_in_a_run():
    featurizer, labels = blank(newest=True), np.arange(1000) % 2
    log = pa.table({LABEL: labels, TIME: [0] * 1000, "user": ["a"] * 1000, "ad": ["b"] * 1000})
    order = featurizer.history.learning_order(featurizer.keyed(log))
    assert 0.4 < labels[order][:500].mean() < 0.6


def test_a_replay_that_is_never_refreshed_keeps_no_rows():
    featurizer = blank()
    transform, rows = replaying(featurizer, "never"), featurizer.keyed(make_log(0))
    transform(rows)
    given = weakref.ref(rows.keys)
    del rows
    assert given() is None


@settings(max_examples=15)
@given(seed=st.integers(0, 999), chunk=st.integers(1, 60), newest=st.booleans())
def test_batches_change_neither_features_nor_state(seed, chunk, newest):
    (whole, once), (parts, often) = (
        replayed(blank("25m", newest=newest), make_log(seed), "1h", size) for size in (10**6, chunk)
    )
    np.testing.assert_array_equal(whole, parts)
    np.testing.assert_equal(history_arrays(once.history), history_arrays(often.history))


@pytest.mark.parametrize(("refresh", "minutes"), [("0s", 0), ("1h", 60), ("3h", 180)])
def test_a_label_changes_nothing_before_the_refresh_that_learns_of_it(refresh, minutes):
    log, period = make_log(0, rows=600), max(minutes * MINUTE, 1)
    labels, times = log[LABEL].to_numpy().copy(), log[TIME].to_numpy()
    labels[300] ^= 1
    flipped = log.set_column(0, LABEL, [labels])
    before, after = (replayed(blank("15m"), rows, refresh)[0] for rows in (log, flipped))
    changed = ~np.isclose(before, after, rtol=0, atol=0, equal_nan=True).all(axis=1)
    assert changed.argmax() == (times // period * period - 15 * MINUTE > times[300]).argmax()


def test_the_state_stays_bounded_while_new_ids_keep_coming():
    featurizer, sizes = blank(retention="5d"), []
    for day in range(40):
        log = make_log(day, rows=300)
        ids = pa.array([f"{day}-{n}" for n in range(300)])
        log = log.set_column(1, TIME, [log[TIME].to_numpy() + day * DAY]).set_column(3, "user", ids)
        featurizer = featurizer.including(featurizer.keyed(log))
        sizes.append(sum(array.nbytes for array in history_arrays(featurizer.history).values()))
    assert sizes[2] < 0.7 * sizes[10] and max(sizes[10:]) < 1.1 * sizes[10]


def test_an_effect_is_close_to_the_exact_posterior():
    labels = (np.random.default_rng(0).random(300) < 0.4) * 1.0
    draft, ones = StateStore(effects.WIDTH).draft(np.ones((300, 1), np.uint64)), np.ones(300)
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


@pytest.mark.parametrize("slates", [30, 1])  # small slates are ranked by counting, large by sorting
def test_standing_equals_scipy_and_ignores_other_slates_and_row_order(slates):
    rng = np.random.default_rng(0)
    price = np.where(rng.random(200) < 0.1, np.nan, rng.integers(0, 6, 200))
    log = make_log(0, 200).append_column("price", [price])
    log = log.append_column(SLATE, [rng.integers(0, slates, 200).astype(str)])
    featurizer = blank(roles=ROLES | {"price": "numeric"}, slate="request")
    names = [feature.name for feature in featurizer.features]
    matrix = featurizer.as_served(featurizer.keyed(log))
    for slate in log[SLATE].unique().to_pylist():
        rows = np.flatnonzero(log[SLATE].to_numpy() == slate)
        ours, x = dict(zip(names, matrix[rows].T, strict=True)), price[rows]
        rank = (rankdata(x, nan_policy="omit") - 0.5) / np.isfinite(x).sum()
        assert (ours["slate size"] == len(rows)).all()
        np.testing.assert_allclose(ours["price, rank in the slate"], rank, atol=1e-6)
        np.testing.assert_allclose(
            ours["price, against the slate's mean"], x - np.nanmean(x), atol=1e-6
        )
        alone = featurizer.as_served(featurizer.keyed(log.take(rows[::-1])))
        np.testing.assert_array_equal(alone[::-1], matrix[rows])
