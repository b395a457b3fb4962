import itertools
import json
import re

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

redis = pytest.importorskip("redis", reason="the extra leafclick[stream] is not installed")

from streams import (  # noqa: E402
    JOINING,
    START,
    assert_joined_once,
    in_background,
    known_events,
    produce,
    published,
    read_all,
)

from leafclick.commands.stream import replay  # noqa: E402
from leafclick.schema import InputError  # noqa: E402
from leafclick.stream.joiner import JoinerConfig  # noqa: E402
from leafclick.stream.live import messages  # noqa: E402
from leafclick.stream.live.broker import Broker  # noqa: E402
from leafclick.stream.live.checkpoint import Checkpoint  # noqa: E402
from leafclick.stream.live.joined import JoinedRows  # noqa: E402
from leafclick.stream.live.shard import run_shard  # noqa: E402


@pytest.fixture
def truth():
    return known_events()


@pytest.mark.parametrize("landed", [True, False])
def test_a_commit_with_no_reply_is_neither_lost_nor_repeated(
    broker, truth, tmp_path, monkeypatch, landed
):
    commit, calls = Checkpoint.commit, []

    def unreliable(self, *arguments, **options):
        calls.append(self)
        if landed or len(calls) != 2:
            commit(self, *arguments, **options)
        if len(calls) == 2:
            raise redis.ConnectionError("the reply was lost")

    monkeypatch.setattr(Checkpoint, "commit", unreliable)
    truth = truth[:12_000]
    truth.drop(columns="delay").sample(frac=1, random_state=0).to_parquet(tmp_path / "log.parquet")
    replay(tmp_path / "log.parquet", None, "label", 1, None, broker)
    assert len(set(calls)) == 2
    assert broker.client.xlen("leafclick:impressions:0") == len(truth) + 1
    calls.clear()
    run_shard(broker, 0, 1, JOINING, "1m")
    assert len(calls) >= 2
    assert_joined_once(read_all(broker), truth)


def test_a_second_process_for_a_shard_displaces_the_first(server, broker, truth, wait_until):
    first = in_background(run_shard, Broker(server.address), 0, 1, JOINING, "1m")
    produce(broker, truth, span=(0, 8_000), end=False)
    wait_until(lambda: published(broker))
    holder = broker.client.get("leafclick:holder:joiner:0")
    with pytest.raises(InputError, match="--window 10m, not 5m"):
        run_shard(broker, 0, 1, JoinerConfig(window="5m"), "1m")
    with pytest.raises(InputError, match="--shards 1, not 2"):
        run_shard(broker, 0, 2, JOINING, "1m")
    assert broker.client.get("leafclick:holder:joiner:0") == holder
    second = in_background(run_shard, Broker(server.address), 0, 1, JOINING, "1m")
    assert "taken over" in str(first.exception(60))
    produce(broker, truth, span=(8_000, 10**6))
    second.result(60)
    assert_joined_once(read_all(broker), truth)


def test_a_backlog_of_clicks_is_never_taken_for_a_stall(broker, truth, monkeypatch):
    monkeypatch.setattr("leafclick.stream.live.shard._BATCH", 200)
    produce(broker, truth)
    run_shard(broker, 0, 1, JOINING, patience="0s")
    assert_joined_once(read_all(broker), truth)


def test_clicks_that_are_written_after_the_impressions_still_join(broker, truth, wait_until):
    produce(broker, truth, kinds=["impressions"])
    shard = in_background(run_shard, broker, 0, 1, JOINING, "1m")
    wait_until(lambda: broker.client.info("commandstats").get("cmdstat_xrange", {}).get("calls"))
    produce(broker, truth, kinds=["clicks"])
    shard.result(60)
    assert_joined_once(read_all(broker), truth)


@pytest.mark.parametrize("capacity", [None, 20])
def test_a_stalled_click_stream_does_not_hold_impressions_forever(broker, wait_until, capacity):
    for n in range(100):
        broker.client.xadd("leafclick:impressions:0", {"request_id": n, "time": START + n / 200})
    joining = JoinerConfig(window="0.2s", disorder="0s", capacity=capacity)
    shard = in_background(run_shard, broker, 0, 1, joining, "0.1s")
    wait_until(lambda: published(broker))
    broker.send(
        [("XADD", f"leafclick:{kind}:0", "*", "end", 1) for kind in ("impressions", "clicks")]
    )
    assert shard.result(60)[0].rows == 100


def test_malformed_messages_go_to_the_dead_letters_with_a_reason(broker):
    good = [{"request_id": "r4", "time": START, "page": "time", "ad": "é"}]
    good += [{"time": START + n, "request_id": id} for n, id in enumerate(["r5", "r6", "r7"], 1)]
    bad = {
        "request_id is missing": {"time": START},
        "time is missing": {"request_id": "r4"},
        "not a number of seconds": {"request_id": "r4", "time": START * 1000},
        "not UTF-8": {"request_id": "r4", "time": START, "ad": b"\xff"},
        "label is not allowed": {"request_id": "r4", "time": START, "label": 1},
        "another of the 2 shards": {"request_id": "r1", "time": START},
        "or 131,072 bytes": {"request_id": "r4", "time": START, "ad": "x" * 131_072},
        "more than 1m behind": {"request_id": "r10", "time": START - 3600},
    }
    for message in [*good, *bad.values(), {"end": 1}]:
        broker.client.xadd("leafclick:impressions:0", message)
    broker.client.xadd("leafclick:clicks:0", {"end": 1})
    assert run_shard(broker, 0, 2, JOINING, "1m")[1] == len(bad)
    letters = [fields for _, fields in broker.read("leafclick:dead", "-", 99)]
    for (reason, message), letter in zip(bad.items(), letters, strict=True):
        assert reason in letter[1].decode()
        assert [name.decode() for name in letter[4::2]] == list(message)
    assert JoinedRows(broker, patience=0).read().drop_columns(["time", "@message"]).to_pydict() == {
        "request_id": ["r4", "r5", "r6", "r7"],
        "label": [0, 0, 0, 0],
        "page": ["time", None, None, None],
        "ad": ["é", None, None, None],
    }


def test_a_reader_resumes_from_saved_positions_and_trims_behind_them(broker, truth, tmp_path):
    truth[["request_id", "time", "ad"]].to_csv(tmp_path / "shown.csv", index=False)
    clicks = truth[["request_id"]].assign(time=truth["time"] + truth["delay"]).dropna()
    clicks.to_csv(tmp_path / "clicks.csv", index=False)
    for _ in range(2):  # the second replay finds its work done
        replay(tmp_path / "shown.csv", tmp_path / "clicks.csv", None, 2, 50_000, broker)
    with pytest.raises(InputError, match=r"already holds shown\.csv"):
        replay(tmp_path / "clicks.csv", tmp_path / "clicks.csv", None, 2, None, broker)
    for shard in (0, 1):
        run_shard(broker, shard, 2, JOINING, "1m")
    reader, tables = JoinedRows(broker), []
    while not reader.finished:
        tables.append(reader.read().to_pandas())
        positions = json.loads(json.dumps(reader.positions))
        reader.trim(positions)
        reader = JoinedRows(broker, positions)
    assert len(tables) > 2
    assert_joined_once(pd.concat(tables), truth)
    assert reader.counts.coverage == truth["label"].sum() / len(clicks)
    assert published(broker, 0) == published(broker, 1) == 1
    broker.send(reader.dead_letters(pa.Table.from_pandas(tables[0][:1]), "no such ad"))
    [(_, letter)] = broker.read("leafclick:dead", "-", 9)
    assert (letter[1], letter[5]) == (b"no such ad", b"r0")


@pytest.mark.parametrize(
    "address",
    ["redis://:hunter2@{}", "redis://me:12/hunter2@{}", "redis://:hunter2#@{}", "hunter2@{}"],
)
def test_a_password_never_reaches_an_error(server, address):
    with pytest.raises(InputError, match=r"refused the login|not valid") as error:
        run_shard(Broker(address.format(f"127.0.0.1:{server.port}")), 0, 1, JOINING, "1m")
    assert "hunter2" not in str(error.value)


def test_a_message_with_too_many_fields_is_a_dead_letter(broker):
    wide = {"request_id": "a", "time": START} | {f"f{k}": "" for k in range(9_000)}
    for kind, message in [
        ("impressions", wide),
        ("impressions", {"end": 1}),
        ("clicks", {"end": 1}),
    ]:
        broker.client.xadd(f"leafclick:{kind}:0", message)
    assert run_shard(broker, 0, 1, JOINING, "1m")[1] == 1
    assert b"over 2,002 fields" in broker.read("leafclick:dead", "-", 1)[0][1][1]


TIMES = st.from_regex(r"-?[0-9]{0,13}(\.[0-9]{0,9})?[e\n ]?", fullmatch=True)
WORDS = st.binary(max_size=4) | st.text(max_size=4).map(str.encode) | TIMES.map(str.encode)
NAMES = st.sampled_from([b"request_id", b"time", b"label", b"end", b"fields", b"@message"])
FIELDS = st.lists(st.tuples(NAMES | WORDS, NAMES | WORDS), min_size=1, max_size=3)
EVENT = st.builds(lambda id, time: [(b"request_id", id), (b"time", time.encode())], WORDS, TIMES)


def read_by_hand(pairs):
    """The event in a message, by the manual's rules, or None."""
    try:
        fields = {name.decode(): value.decode() for name, value in pairs}
    except UnicodeDecodeError:
        return None
    timed = re.fullmatch(r"-?[0-9]{1,11}(\.[0-9]+)?", fields.get("time", ""))
    if timed and fields.get("request_id") and "label" not in fields:
        return fields | {"time": round(float(fields["time"]) * 10**6)}
    return None


@settings(max_examples=80)
@given(st.lists(FIELDS | EVENT | st.builds(list.__add__, EVENT, FIELDS), max_size=6))
def test_any_message_is_an_event_or_a_dead_letter(batch):
    batch = list(itertools.takewhile(lambda pairs: pairs != [(b"end", b"1")], batch))
    parsed = messages.parse([[b"1-1", [*itertools.chain(*pairs)]] for pairs in batch], 0, 1)
    expected = [event for event in map(read_by_hand, batch) if event]
    assert len(parsed.rejects) == len(batch) - len(expected)
    rows = messages.spread(parsed.events, lambda _: True).to_pylist()
    for row, event in zip(rows, expected, strict=True):
        event.pop("@message", None)
        assert {k: v for k, v in row.items() if v is not None and k != "@message"} == event
