"""The live loop, while its joiners, its trainer and Redis are killed."""

import time
import zlib
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pandas as pd
import redis
from projects import free_port

from leafclick import load_model
from leafclick.stream.example import example, labelled
from leafclick.stream.joiner import Counts
from leafclick.stream.trainer import Trainer, TrainerConfig
from soak.processes import Process

READY = {"redis": "Ready to accept", "trainer": "is reading", "joiner": "is reading"}


def soak(folder, kills, rng):
    model, days = example(training_days=2, days=4, rows=40_000, click_rate=0.1)
    log = pd.concat(days).drop_duplicates("time", ignore_index=True)
    model.save(folder / "start")
    client, victims = redis.Redis("127.0.0.1", port := free_port()), Counter()
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(Process(folder, folder / f"{name}.log", *command))
            for name, command in commands(port).items()
        }
        for events in stretches(log, kills):
            name = rng.choices(list(processes), weights=[2, 3, 2.5, 2.5])[0]
            for needed in {"redis", name}:
                processes[needed].hear(READY[needed.rstrip("01")])
            write(client, events)
            time.sleep(rng.uniform(0, 1))
            assert processes[name].kill(), f"{name} had died:\n{processes[name].said[-3000:]}"
            processes[name].start()
            victims[name] += 1
            print("  killed", name, flush=True)
            if (folder / "models/latest").exists():
                load_model(folder / "models/latest")
        processes["redis"].hear(READY["redis"])
        write(
            client,
            [(f"{kind}:{k}", {"end": 1}) for kind in ("impressions", "clicks") for k in "01"],
        )
        for name in processes.keys() - {"redis"}:
            processes[name].succeed()
        assert not client.exists("leafclick:dead")
    return f"{kills} kills of {dict(victims)}; {check(folder, model, log, processes['trainer'])}"


def commands(port):
    server = f"redis-server --bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
    stream, address = ["leafclick", "stream"], ["--redis", f"redis://127.0.0.1:{port}"]
    # Without the correction, the weights depend on nothing but the rows and their order.
    trainer = "trainer start -o models --publish-every 0s --no-coverage-correction"
    joiners = {f"joiner{k}": f"joiner --shard {k} --shards 2 --patience 1h" for k in (0, 1)}
    ours = {"trainer": trainer, **joiners}
    return {"redis": server.split()} | {k: stream + v.split() + address for k, v in ours.items()}


def stretches(log, count):
    """The log's events in time order, as that many lists of a stream's name and a message."""
    seconds = (log["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    kinds = {
        "impressions": log.drop(columns=["click", "click_delay"]).assign(time=seconds),
        "clicks": log[["request_id"]].assign(time=seconds + log["click_delay"]).dropna(),
    }
    events = [
        (f"{kind}:{zlib.crc32(message['request_id'].encode()) % 2}", message)
        for kind, frame in kinds.items()
        for message in frame.to_dict("records")
    ]
    events.sort(key=lambda event: event[1]["time"])
    return [events[len(events) * k // count : len(events) * (k + 1) // count] for k in range(count)]


def write(client, events):
    with client.pipeline() as transaction:
        for stream, message in events:
            transaction.xadd(f"leafclick:{stream}", message)
        transaction.execute()


def check(folder, model, log, trainer):
    """Against a trainer that was given each row once, with labels worked out here."""
    assert f"rows trained on {len(log):,} rows rejected 0" in " ".join(trainer.said.split())
    for version in (folder / "models").glob("v*"):
        load_model(version)
    rows = labelled(log.assign(click=log["click_delay"] <= 600), model.dataset)
    unharmed = Trainer(model.featurizer, model.predictor, TrainerConfig(guarded=False))
    unharmed.observe(rows, Counts())
    (featurizer, predictor), ours = unharmed.snapshot(), load_model(folder / "models/latest")
    matrices = [side.as_served(side.keyed(rows)) for side in (ours.featurizer, featurizer)]
    if "going on without it" in trainer.log.read_text():  # which changes the order of the rows
        totals = [
            k for k, f in enumerate(featurizer.features) if f.kind == "count" and not f.window
        ]
        np.testing.assert_array_equal(*(matrix[:, totals] for matrix in matrices))
        return f"{len(log):,} rows counted once; a shard was slow, so weights were not compared"
    np.testing.assert_allclose(*matrices, rtol=1e-6)
    np.testing.assert_array_equal(ours.predictor.weights["leaves"], predictor.weights["leaves"])
    return f"{len(log):,} rows learnt once, with the undisturbed counters and weights"
