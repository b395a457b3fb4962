import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mlflow import MlflowClient
from projects import contents, leafclick, run

pytest.importorskip("redis", reason="the extra leafclick[stream] is not installed")

from leafclick import load_model
from leafclick.commands.trainer import accept
from leafclick.deployment.operations import deploy
from leafclick.deployment.record import VersionRecord
from leafclick.logs.datasets.dataset import SideTable
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.schema import InputError
from leafclick.stream.example import fit, labelled
from leafclick.stream.joiner import Counts, JoinerConfig
from leafclick.stream.live.shard import run_shard
from leafclick.stream.live.training import TrainerJob, run_trainer
from leafclick.stream.trainer import Trainer, TrainerConfig


class Producer:
    """Writes a log's impressions and clicks, a stretch of time at a call."""

    def __init__(self, broker, log, shards=1):
        self.broker, self.shards = broker, shards
        seconds = (log["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        shown = log.drop(columns=["click", "click_delay"]).assign(time=seconds)
        clicked = log[["request_id"]].assign(time=seconds + log["click_delay"]).dropna()
        self.events = {"impressions": shown, "clicks": clicked.sort_values("time")}
        self.edges = np.r_[seconds, np.inf]

    def write(self, start, stop=-1):
        """From the time of one row to that of another. With no `stop`, to the end."""
        with self.broker.client.pipeline() as pipe:
            for kind, events in self.events.items():
                due = events["time"].between(*self.edges[[start, stop]], inclusive="left")
                for event in events[due].to_dict("records"):
                    shard = zlib.crc32(event["request_id"].encode()) % self.shards
                    pipe.xadd(f"leafclick:{kind}:{shard}", event)
                for shard in range(self.shards if stop == -1 else 0):
                    pipe.xadd(f"leafclick:{kind}:{shard}", {"end": 1})
            pipe.execute()


def hear(process, words):
    """Read a process's output up to a line with these words."""
    said = ""
    for line in process.stdout:
        said += line
        if words in line:
            return said
    pytest.fail(f"The process ended without saying {words!r}:\n{said}")


def tracked(folder):
    client = MlflowClient(f"sqlite:///{folder}/.mlflow/mlflow.db")
    experiment = client.get_experiment_by_name("leafclick").experiment_id
    return client, client.search_runs([experiment])[0]


def test_every_impression_is_trained_on_once_whatever_is_killed(
    server, broker, launch, world, tmp_path
):
    model, log = world
    model.save(tmp_path / "start")
    # Without the correction, the weights depend on nothing but the rows and their order.
    training = [
        "trainer",
        "start",
        "-o",
        "out",
        "--publish-every",
        "0s",
        "--no-coverage-correction",
    ]
    trainer, producer = launch(*training), Producer(broker, log, shards=2)
    joiners = [launch("joiner", "--shard", shard, "--shards", 2) for shard in (0, 1)]
    producer.write(0, 4000)
    said = hear(trainer, "calibration")

    producer.write(4000, 8000)
    joiners[0].kill()
    joiners[0] = launch("joiner", "--shard", 0, "--shards", 2)
    hear(joiners[0], "is reading")
    producer.write(8000, 11_000)
    trainer.kill()
    trainer = launch(*training)
    said += hear(trainer, "with its own weights")

    producer.write(11_000, 15_000)
    server.kill()
    said += hear(trainer, "Cannot reach") + hear(joiners[1], "Cannot reach")
    server.start()
    producer.write(15_000)
    said += "".join(process.stdout.read() for process in [trainer, *joiners])
    assert [process.wait() for process in [trainer, *joiners]] == [0, 0, 0], said

    rows = labelled(log.assign(click=log["click_delay"] <= 600), model.dataset)
    unharmed = Trainer(model.featurizer, model.predictor, TrainerConfig(guarded=False))
    unharmed.observe(rows, Counts())
    (featurizer, predictor), published = unharmed.snapshot(), load_model(tmp_path / "out/latest")
    assert np.array_equal(published.predictor.weights["leaves"], predictor.weights["leaves"])
    now = np.full(len(rows), featurizer.history.as_of + 1)
    counters = (
        side.transform(side.keyed(rows), now) for side in (published.featurizer, featurizer)
    )
    assert np.array_equal(*counters, equal_nan=True)
    # A kill between a commit and its publication loses those rows, and the record then says so.
    periods_missing = len(VersionRecord.read(tmp_path / "out/latest").missing) - 1
    caught_up = deploy(model, tmp_path / "out").featurizer.history
    assert (caught_up.click_rate == featurizer.history.click_rate) == (not periods_missing)

    streams = [
        f"leafclick:{kind}:{k}" for kind in ("impressions", "clicks", "joined") for k in "01"
    ]
    assert [broker.client.xlen(stream) for stream in streams] == [0, 0, 0, 0, 1, 1]
    assert tracked(tmp_path)[1].data.metrics["rows_trained"] == len(log)
    assert f"redis://127.0.0.1:{server.port}" in said
    kept = b"".join(contents(tmp_path / ".mlflow").values()) + said.encode()
    assert server.password.encode() not in kept


def test_a_row_that_cannot_be_typed_is_set_aside_and_the_rest_are_learnt(broker, world, tmp_path):
    model, log = world
    log = log[:500].astype({"bid": object}).drop(columns="region")
    log.loc[[7, 300], "bid"] = ["a lot", "inf"]
    Producer(broker, log).write(0)
    run_shard(broker, 0, 1, JoinerConfig(window="10m"), "1m")
    for _ in range(2):  # the second run finds its work done
        trainer, dead = run_trainer(
            broker, TrainerJob(model, TrainerConfig(), tmp_path, 60, lambda *_: None)
        )
        assert (trainer.progressive.trained, dead) == (498, 2)
    first, second = (fields for _, fields in broker.read("leafclick:dead", "-", 9))
    assert first[1].startswith(b"column 'bid': 'a lot' is not a number")
    assert [first[5].decode(), second[5].decode()] == log["request_id"][[7, 300]].tolist()


def test_a_running_trainer_learns_with_a_side_update_and_keeps_it(
    broker, world, tmp_path, monkeypatch
):
    monkeypatch.setattr("leafclick.stream.live.joined._ROWS_PER_ENTRY", 100)
    monkeypatch.setattr("leafclick.stream.live.training.BATCH", 2)
    (model, log), live = world, tmp_path / "live"
    ads = log[["ad_id", "bid"]].drop_duplicates("ad_id")
    ads.assign(bid=1).to_csv(tmp_path / "ads.csv", index=False)
    ads.assign(bid=2).to_csv(tmp_path / "dearer.csv", index=False)
    tables = (SideTable(file=tmp_path / "ads.csv", key="ad_id"),)
    dataset = model.dataset.model_copy(update={"side_tables": tables})
    model = replace(model, dataset=dataset, side_tables=load_side_tables(dataset))
    Producer(broker, log[:900].drop(columns="bid")).write(0)
    run_shard(broker, 0, 1, JoinerConfig(window="10m"), "1m")

    def update_once(*_):
        if not VersionRecord.read(live / "latest").side_rows:
            leafclick("update", live, "--side", tmp_path / "dearer.csv")

    run_trainer(broker, TrainerJob(model, TrainerConfig(guarded=False), live, 0, update_once))
    learnt = [pa.ipc.open_stream(f).read_all() for f in sorted(live.glob("kept/*/typed.arrow"))]
    bids = pa.concat_tables(learnt)["bid"].to_pylist()
    assert bids == sorted(bids) and set(bids) == {1, 2}
    served, rows = load_model(live), log[-50:].drop(columns="bid")
    np.testing.assert_array_equal(served.features(rows), served.features(rows.assign(bid=2)))


def test_a_slate_is_learnt_whole_whatever_its_shards(broker, world, tmp_path, monkeypatch):
    monkeypatch.setattr("leafclick.stream.live.joined._ROWS_PER_ENTRY", 101)
    monkeypatch.setattr("leafclick.stream.live.training.BATCH", 2)
    log = world[1][:3000].assign(page=lambda log: (log.index**0.7).astype(int))
    log["time"] = log.groupby("page")["time"].transform("min")
    dataset = world[0].dataset.model_copy(update={"slate": "page"})
    model, log = fit(dataset, log[log["page"] < 200], 0), log[log["page"] >= 200]
    Producer(broker, log, shards=2).write(0)
    for shard in (0, 1):
        run_shard(broker, shard, 2, JoinerConfig(window="10m"), "1m")
    settings = TrainerConfig(guarded=False, coverage_correction=False)
    live, _ = run_trainer(broker, TrainerJob(model, settings, tmp_path, 60, lambda *_: None))
    by_shard = log.sort_values(
        "request_id", key=lambda ids: ids.str.encode("utf8").map(zlib.crc32) % 2, kind="stable"
    )
    rows = by_shard.sort_values("page", kind="stable").eval("click = click_delay <= 600")
    offline = Trainer(model.featurizer, model.predictor, settings)
    offline.observe(labelled(rows, dataset), Counts())
    weights = (trainer.snapshot()[1].weights["leaves"] for trainer in (live, offline))
    np.testing.assert_allclose(*weights, rtol=1e-9)


def test_a_disconnected_trainer_publishes_nothing_until_the_change_is_accepted(
    server, broker, world, tmp_path, wait_until
):
    model, log = world
    fewer = log["click_delay"].where((log.index < 2000) | (log.index % 4 == 0))
    producer, reports = Producer(broker, log.assign(click_delay=fewer)[:9000]), []
    job = TrainerJob(
        model, TrainerConfig(), tmp_path, 0, lambda rows, metrics: reports.append((rows, metrics))
    )
    with pytest.raises(InputError, match="nothing to accept"):
        accept(broker)
    with ThreadPoolExecutor() as pool:
        pool.submit(run_shard, broker, 0, 1, JoinerConfig(window="10m"), "1m")
        training = pool.submit(run_trainer, broker, job)
        try:
            producer.write(0, 4000)
            wait_until(lambda: reports and not reports[-1][1]["connected"])
            last_good = (tmp_path / "latest").resolve()
            producer.write(4000, 6000)
            wait_until(lambda: reports[-1][0] > 5000)
            assert (tmp_path / "latest").resolve() == last_good
            accept(broker)
            wait_until(lambda: reports[-1][1]["connected"])
        finally:
            producer.write(6000)
    assert training.result()[0].progressive.trained > 4500
    before, after = (load_model(path).predictor for path in (last_good, tmp_path / "latest"))
    matrix = model.features(log[-1000:])
    assert after.probabilities(matrix).sum() < 0.5 * before.probabilities(matrix).sum()


def test_the_demonstration_rides_out_its_outage_and_is_tracked(redis_installed, tmp_path):
    done = run(tmp_path, "leafclick", "stream", "demo", "demo")
    assert "looks stalled" in done.stderr and "has recovered" in done.stderr
    start, latest = (load_model(tmp_path / "demo" / name) for name in ("start", "models/latest"))
    assert latest.as_of - start.as_of > pd.Timedelta(hours=23)
    assert "Support" in run(tmp_path, "leafclick", "explain", "demo/models/latest").stdout
    _, found = tracked(tmp_path)
    metrics = found.data.metrics
    assert found.info.status == "FINISHED"
    assert metrics["rows_trained"] + metrics["rows_rejected"] == 40_000
    assert 0.95 < metrics["coverage"] < 1 and {"ne", "calibration"} < set(metrics)
    assert metrics["rows_rejected"] > 1000 and metrics["connected"] == 1
