import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.schema import SECOND, InputError
from leafclick.stream.joiner import Counts, Joiner, JoinerConfig
from leafclick.stream.packing import pack_state

WINDOW, DISORDER = 10, 3
SETTINGS = JoinerConfig(window=f"{WINDOW}s", disorder=f"{DISORDER}s")
SCHEMA = pa.schema({"request_id": pa.string(), "time": pa.int64()})
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def events(pairs):
    return pa.table([[str(id) for id, _ in pairs], [t * SECOND for _, t in pairs]], schema=SCHEMA)


def listed(tables):
    rows = [row for table in tables for row in table.to_pylist()]
    return [(row["request_id"], row["time"] // SECOND, row["label"]) for row in rows]


def batches(pairs, size):
    return [events(pairs[start : start + size]) for start in range(0, len(pairs), size)]


def joined(impressions, clicks, size=1000, joining=SETTINGS):
    joiner = Joiner(joining)
    return listed(joiner.join(batches(impressions, size), batches(clicks, size))), joiner.counts


def brute_force(impressions, clicks):
    rows = []
    for id, time in sorted(impressions, key=lambda event: event[1]):
        if not any(id == seen and time - at <= 5 * WINDOW + DISORDER for seen, at, _ in rows):
            label = any(id == other and -DISORDER <= at - time <= WINDOW for other, at in clicks)
            rows.append((id, time, int(label)))
    return rows


@st.composite
def stream(draw, disorder=DISORDER):
    """Events that each arrive up to `disorder` seconds after their time."""
    event = st.tuples(st.sampled_from("abcdefgh"), st.integers(0, 150), st.integers(0, disorder))
    drawn = draw(st.lists(event, min_size=draw(st.sampled_from([0, 25])), max_size=60))
    return [(id, time) for id, time, _ in sorted(drawn, key=lambda e: e[1] + e[2])]


@quick
@given(stream(), stream(), st.integers(1, 20))
def test_equals_a_brute_force_join_on_disordered_streams(impressions, clicks, size):
    rows, counts = joined(impressions, clicks, size)
    assert rows == brute_force(impressions, clicks)
    assert counts.rows + counts.repeated_impressions == len(impressions)
    fates = counts.joined_clicks, counts.repeated_clicks, counts.late_clicks, counts.orphan_clicks
    assert sum(fates) == len(clicks)
    assert min(fates) >= 0
    assert counts.joined_clicks == sum(label for _, _, label in rows)


@settings(quick, max_examples=60)
@given(stream(disorder=40), stream(disorder=40), st.randoms(use_true_random=False))
def test_batching_reading_order_and_restarts_change_nothing(impressions, clicks, random):
    joiner, released = Joiner(SETTINGS), []
    shown, clicked = batches(impressions, random.randint(1, 9)), batches(clicks, 4)
    while shown or clicked:
        if shown and (not clicked or random.random() < 0.5):
            joiner.add_impressions(shown.pop(0))
        else:
            joiner.add_clicks(clicked.pop(0))
        released.append(joiner.release())
        joiner = Joiner.restore(joiner.save()) if random.random() < 0.3 else joiner
    released += joiner.join([], [])
    assert (listed(released), joiner.counts) == joined(impressions, clicks)


def test_every_kind_of_event_is_counted():
    impressions = [("a", 10), ("b", 11), ("a", 12), ("c", 13), ("d", 14), ("e", 15), ("f", 16)]
    impressions += [("g", 17), ("overdue", 1)]
    clicks = [("b", 9), ("a", 20), ("a", 21), ("nobody", 22), ("c", 24), ("c", 25), ("b", 40)]
    rows, counts = joined(impressions, clicks)
    assert [id for id, _, label in rows if label] == ["a", "b"]
    assert counts == Counts(
        impressions=9, rows=7, repeated_impressions=1, overdue_impressions=1,
        clicks=7, joined_clicks=2, repeated_clicks=3, late_clicks=1, orphan_clicks=1,
        early_clicks=1,
    )  # fmt: skip
    assert counts.coverage == 0.5


@pytest.mark.parametrize("absurd", [4 * 10**9, -(10**9)])
@pytest.mark.parametrize("place", [0, 50])
def test_an_absurd_timestamp_flushes_nothing(absurd, place):
    impressions, clicks = [(n, n) for n in range(100)], [(n, n + 9) for n in range(100)]
    impressions.insert(place, ("odd", absurd))
    clicks.insert(place, ("other", absurd))
    rows, counts = joined(impressions, clicks, size=1)
    assert [row for row in rows if row[0] != "odd"] == [(str(n), n, 1) for n in range(100)]
    assert counts.stray_times == (2 if absurd > 0 else 0)


def test_time_advances_on_a_sparse_stream():
    daily = events([(day, day * 86_400) for day in range(20)])
    joiner = Joiner(SETTINGS)
    joiner.add_impressions(daily)
    joiner.add_clicks(daily)
    assert joiner.release()["label"].to_pylist() == [1] * 16


def test_impressions_wait_for_clicks_until_none_are_presumed():
    joiner = Joiner(SETTINGS)
    joiner.add_impressions(events([(n, n) for n in range(100)]))
    assert len(joiner.release()) == 0
    joiner.presume_no_clicks()
    assert len(joiner.release()) == 96 - DISORDER - WINDOW
    joiner.add_clicks(events([(85, 86)]))  # behind the presumed time, yet its impression waits
    assert [id for id, _, label in listed(joiner.join([], [])) if label] == ["85"]


def test_the_cap_pushes_back_and_drops_nothing():
    impressions, clicks = [(n, n) for n in range(300)], [(n, n + 50) for n in range(0, 300, 3)]
    joiner = Joiner(JoinerConfig(window="60s", disorder="3s", capacity=10))
    with pytest.raises(ValueError, match="room for 10"):
        joiner.add_impressions(events(impressions))
    rows = listed(joiner.join([events(impressions)], batches(clicks, 5)))
    assert rows == [(str(n), n, int(n % 3 == 0)) for n in range(300)]


def test_a_cap_that_nothing_can_leave_is_reported():
    with pytest.raises(InputError, match="Raise the capacity"):
        joined([(n, 5) for n in range(30)], [], joining=JoinerConfig(window="1s", capacity=10))


def test_state_follows_the_window_and_not_the_stream():
    def saved_after(seconds):
        joiner = Joiner(SETTINGS)
        for batch in batches([(n, n) for n in range(seconds)], 100):
            joiner.add_impressions(batch)
            joiner.add_clicks(batch)
            joiner.release()
        return len(joiner.save())

    assert saved_after(10_000) < 1.1 * saved_after(1_000)


def test_state_of_another_version_is_refused():
    with pytest.raises(InputError, match="format version 99"):
        Joiner.restore(pack_state(99, {}))
