"""Historical features against brute force, under the rule for what a served model knows."""

import weakref

import numpy as np
import pyarrow as pa
import pytest
from histories import (
    MINUTE,
    RETENTION,
    ROLES,
    STALENESS,
    blank,
    expected_rate,
    make_log,
    named,
    rate,
    replayed,
    tagged,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from leafclick.features.persistence import history_arrays
from leafclick.features.replay import replaying
from leafclick.schema import DAY, HOUR, LABEL, SECOND, SLATE, TIME, WEIGHT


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
