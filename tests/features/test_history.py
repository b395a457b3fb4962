import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.features.history import History
from leafclick.schema import HOUR, LABEL, SECOND, TIME, Schema

MINUTE = 60 * SECOND


def history(lag="0s"):
    roles = {"user": "categorical", "ad": "categorical"}
    schema = Schema(roles=roles, entities=[["user"], ["user", "ad"]], timezone="UTC", lag=lag)
    return History.empty(schema, ["30m", "2h"], smoothing=5)


def make_log(seed, rows=150):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            LABEL: rng.integers(0, 2, rows, dtype=np.int8),
            TIME: np.sort(rng.integers(0, 60, rows)) * 10 * MINUTE,
            "user": pa.array(rng.choice(["a", "b", "ab", None], rows), pa.string()),
            "ad": rng.choice(["c", "bc"], rows),
        }
    )


def features(state, log, chunk=10**6):
    parts = []
    for start in range(0, len(log), chunk):
        part = log.slice(start, chunk)
        state = state.including(part)
        parts.append(np.empty((len(state.features()), len(part))))
        state.fill(parts[-1], part, part[TIME].to_numpy())
    return np.hstack(parts).T


def brute_force(log, row, lag):
    known = row[TIME] - lag
    settled = [r[LABEL] for r in log if r[TIME] < known // HOUR * HOUR]
    prior = (sum(settled) + 0.5) / (len(settled) + 1) if settled else np.nan
    for entity in (["user"], ["user", "ad"]):
        same = [r for r in log if all(r[c] is not None and r[c] == row[c] for c in entity)]
        past = [r for r in same if r[TIME] < known]
        for window in (np.inf, 30 * MINUTE, 2 * HOUR):
            labels = [r[LABEL] for r in past if r[TIME] >= known - window]
            yield from (len(labels), sum(labels), (sum(labels) + 5 * prior) / (len(labels) + 5))
        yield (row[TIME] - past[-1][TIME]) / SECOND if past else np.nan


@settings(max_examples=25)
@given(seed=st.integers(0, 999), chunk=st.integers(1, 160), minutes=st.sampled_from([0, 10, 95]))
def test_features_equal_brute_force_at_any_chunk_size(seed, chunk, minutes):
    log = make_log(seed)
    rows = log.to_pylist()
    expected = [list(brute_force(rows, row, minutes * MINUTE)) for row in rows]
    np.testing.assert_allclose(features(history(f"{minutes}m"), log, chunk), expected)


def test_a_label_changes_no_feature_at_or_before_its_time():
    log = make_log(0)
    labels = log[LABEL].to_numpy().copy()
    labels[70] ^= 1
    before, after = (features(history(), t) for t in (log, log.set_column(0, LABEL, [labels])))
    until = log[TIME].to_numpy() <= log[TIME][70].as_py()
    np.testing.assert_array_equal(before[until], after[until])
    assert not np.array_equal(before[~until], after[~until], equal_nan=True)


def test_counters_grow_with_the_keys_and_not_with_the_log():
    state = history().including(make_log(0, rows=5000)).advanced_to(100 * HOUR)
    assert [len(ledger.keys) for ledger in state.ledgers] == [3, 6, 1]
