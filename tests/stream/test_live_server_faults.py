import logging
import socket

import pytest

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
from leafclick.stream.live.broker import StateLost  # noqa: E402
from leafclick.stream.live.checkpoint import Checkpoint  # noqa: E402
from leafclick.stream.live.joined import JoinedRows  # noqa: E402
from leafclick.stream.live.shard import run_shard  # noqa: E402


@pytest.fixture
def truth():
    return known_events()


def used_memory(broker):
    return broker.client.info("memory")["used_memory"]


def test_a_full_server_is_drained_by_a_joiner_that_starts_on_it(broker, truth):
    produce(broker, truth)
    broker.client.config_set("maxmemory", used_memory(broker) // 2)
    with pytest.raises(redis.exceptions.OutOfMemoryError):
        broker.client.set("anything", 1)
    run_shard(broker, 0, 1, JOINING, "1m")
    assert_joined_once(read_all(broker), truth)
    (reader := JoinedRows(broker)).read()
    reader.read()
    reader.trim(reader.positions)
    assert published(broker) == 3  # of three entries and the end


def test_a_replay_waits_for_room_on_a_full_server(broker, truth, tmp_path, wait_until, caplog):
    truth.drop(columns="delay").to_parquet(log := tmp_path / "log.parquet")
    broker.client.config_set("maxmemory", 1)
    writing = in_background(replay, log, None, "label", 1, None, broker)
    wait_until(lambda: "is full" in caplog.text or writing.done())
    assert not broker.client.exists("leafclick:impressions:0")
    broker.client.config_set("maxmemory", 0)
    writing.result(60)
    assert broker.client.xlen("leafclick:impressions:0") == len(truth) + 1


def test_a_server_that_would_evict_events_is_refused_at_the_start_and_later(broker):
    broker.client.config_set("maxmemory", "1gb")
    broker.client.config_set("maxmemory-policy", "volatile-lru")
    checkpoint = Checkpoint(broker, "trainer")
    broker.client.config_set("maxmemory-policy", "allkeys-lru")
    for work in (lambda: checkpoint.commit(b""), lambda: run_shard(broker, 0, 1, JOINING, "1m")):
        with pytest.raises(InputError, match=r"allkeys-lru.*noeviction"):
            work()


@pytest.mark.parametrize("fault", ["replica", "stale replica", "no replicas"])
def test_a_joiner_outlasts_a_failover(broker, truth, wait_until, caplog, fault):
    caplog.set_level(logging.INFO, "leafclick")
    produce(broker, truth := truth[:3000], end=False)
    shard = in_background(run_shard, broker, 0, 1, JOINING, "1m")
    wait_until(lambda: published(broker))
    with socket.create_server(("127.0.0.1", 0)) as primary:
        with broker.client.pipeline() as pipe:
            for kind in ("impressions", "clicks"):
                pipe.xadd(f"leafclick:{kind}:0", {"end": 1})
            if fault == "no replicas":
                pipe.config_set("min-replicas-to-write", 1)
            else:
                pipe.config_set("replica-serve-stale-data", "no" if "stale" in fault else "yes")
                pipe.replicaof(*primary.getsockname())
            pipe.execute()
        wait_until(lambda: "retrying in 0.2 s" in caplog.text or shard.done())
        broker.client.replicaof("NO", "ONE")
    broker.client.config_set("min-replicas-to-write", 0)
    shard.result(60)
    assert_joined_once(read_all(broker), truth)


def test_no_commit_lands_on_a_server_that_may_have_forgotten_the_one_before(server, broker):
    checkpoint = Checkpoint(broker, "joiner", 0)
    checkpoint.commit(b"first")
    broker.client.config_set("appendonly", "no")
    checkpoint.commit(b"second")
    server.kill()
    server.start()
    with pytest.raises(StateLost, match="restarted"):
        checkpoint.commit(b"third")
    assert Checkpoint(broker, "joiner", 0).saved == b"first"


@pytest.mark.parametrize("setting", ["proto-max-bulk-len", "client-query-buffer-limit"])
def test_a_state_over_the_size_limit_is_refused_and_not_retried(broker, setting):
    def commit():
        Checkpoint(broker, "trainer").commit(bytes(3 << 20))

    broker.client.config_set(setting, "2mb")
    error = in_background(broker.retrying, commit).exception(20)
    assert (
        isinstance(error, InputError) and "3,145,728 bytes" in str(error) and setting in str(error)
    )
    broker.client.config_set(setting, "4mb")
    commit()


@pytest.mark.parametrize("key", ["leafclick:joined:0", "leafclick:dead"])
def test_a_commit_in_which_one_command_fails_changes_nothing(broker, truth, key):
    broker.client.xadd("leafclick:impressions:0", {"time": START})
    produce(broker, truth := truth[:2000])
    broker.client.set(key, "another program's value")
    with pytest.raises(InputError, match=f"WRONGTYPE.*{key}"):
        run_shard(broker, 0, 1, JOINING, "1m")
    broker.client.delete(key)
    run_shard(broker, 0, 1, JOINING, "1m")
    assert broker.client.xlen("leafclick:dead") == 1
    assert_joined_once(read_all(broker), truth)
