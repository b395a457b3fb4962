"""Events for a live joiner, and what its output must be."""

import zlib
from concurrent.futures import Future
from threading import Thread

import numpy as np
import pandas as pd
import pyarrow as pa

from leafclick.stream.joiner import JoinerConfig
from leafclick.stream.live.joined import JoinedRows

JOINING = JoinerConfig(window="10m")
START = 1_700_000_000


def known_events():
    """An impression a second, and clicks of which a third come after the window."""
    rng, numbers = np.random.default_rng(0), np.arange(24_000)
    delay = np.where(rng.random(len(numbers)) < 0.2, rng.integers(0, 900, len(numbers)), np.nan)
    columns = {"request_id": [f"r{n}" for n in numbers], "time": START + numbers}
    return pd.DataFrame({**columns, "ad": numbers % 7, "delay": delay, "label": delay <= 600})


def produce(broker, truth, shards=1, kinds=("impressions", "clicks"), span=(0, 10**6), end=True):
    """A producer as a user would write one from the manual."""
    clicks = truth[["request_id"]].assign(time=truth["time"] + truth["delay"]).dropna()
    events = {"impressions": truth[["request_id", "time", "ad"]], "clicks": clicks}
    with broker.client.pipeline() as pipe:
        for kind in kinds:
            chosen = events[kind][(events[kind]["time"] - START).between(*span, inclusive="left")]
            for event in chosen.sort_values("time").to_dict("records"):
                shard = zlib.crc32(event["request_id"].encode()) % shards
                pipe.xadd(f"leafclick:{kind}:{shard}", event)
            for shard in range(shards * end):
                pipe.xadd(f"leafclick:{kind}:{shard}", {"end": 1})
        pipe.execute()


def in_background(work, *arguments):
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def read_all(broker):
    reader, tables = JoinedRows(broker), []
    while not reader.finished:
        tables.append(reader.read())
    return pa.concat_tables(tables, promote_options="default").to_pandas()


def assert_joined_once(rows, truth):
    assert rows["request_id"].tolist() == truth["request_id"].tolist()
    assert rows["label"].tolist() == truth["label"].tolist()
    assert rows["time"].tolist() == (truth["time"] * 10**6).tolist()
    assert rows["ad"].tolist() == truth["ad"].astype(str).tolist()


def published(broker, shard=0):
    return broker.client.xlen(f"leafclick:joined:{shard}")
