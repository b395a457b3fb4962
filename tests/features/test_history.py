"""Historical features against brute force, under the rule for what a served model knows."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import trapezoid
from scipy.special import expit, logit
from scipy.stats import norm, rankdata

from leafclick.features import effects
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History, HistoryConfig
from leafclick.features.keyed import key_fields
from leafclick.features.persistence import history_arrays
from leafclick.features.refresh import schedule
from leafclick.features.replay import Replay
from leafclick.features.vocabulary import Vocabulary
from leafclick.schema import DAY, HOUR, LABEL, SECOND, SLATE, TIME, WEIGHT, Schema
from leafclick.storage import chunks

MINUTE = 60 * SECOND
RETENTION, STALENESS = 3 * HOUR, 2 * HOUR
ROLES = {"user": "categorical", "ad": "categorical"}


def blank(lag="0s", retention="3h", **declared):
    declared = {"roles": ROLES, "entities": [["user"], ["user", "ad"]]} | declared
    schema = Schema(timezone="UTC", lag=lag, **declared)
    config = HistoryConfig(
        windows=["30m", "2h"],
        smoothing=5,
        half_lives=["1h"],
        retention=retention,
        variances=[[0.1, 0.05, 0.02]] * (len(key_fields(schema)) + 1),
        max_staleness=STALENESS,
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
        clicks, shown = (sum(r[WEIGHT] * (r[LABEL] or k) for r in rows[:i]) for k in (0, 1))
        row["expected"] = (clicks + 2) / (shown + 2 / rate(rows[:i]))
    cutoffs = [row[TIME] // period * period - lag * MINUTE for row in rows]
    expected = [
        list(brute_force(rows, r, c, lag * MINUTE)) for r, c in zip(rows, cutoffs, strict=True)
    ]
    matrix, _ = replayed(blank(f"{lag}m"), log, f"{refresh}m", chunk)
    np.testing.assert_allclose(matrix[:, 4:30], expected, rtol=1e-5, atol=1e-6)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), chunk=st.integers(1, 60))
def test_batches_change_neither_features_nor_state(seed, chunk):
    (whole, once), (parts, often) = (
        replayed(blank("25m"), make_log(seed), "1h", size) for size in (10**6, chunk)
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


def test_a_repeated_row_is_told_from_a_new_one_at_the_same_time():
    featurizer = blank()
    columns = {LABEL: [0] * 5, TIME: [1, 2, 2, 2, 3], "user": list("aabbc"), "ad": list("xxxxx")}
    rows = featurizer.keyed(pa.table(columns))
    assert featurizer.including(rows[:3]).history.has_seen(rows).tolist() == [1, 1, 1, 0, 0]


def test_an_effect_is_close_to_the_exact_posterior():
    labels = (np.random.default_rng(0).random(300) < 0.4) * 1.0
    states, ones = np.full((301, effects.WIDTH), -np.inf), np.ones(300)
    observed = ones, logit(0.2) * ones, labels, ones
    effects.learn(states, np.arange(1, 301)[:, None], *observed, np.array([[0.3, 0, 0]]), np.inf)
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
    rows = effects.Observations(times, np.full(60_000, -1.0), labels * 1.0, np.ones(60_000))
    real, none = effects.tune_variances(slots, rows, times, [False, False])[:, 0]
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
