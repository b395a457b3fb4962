"""The whole loop through a real server: by files, by Redis, and as the demonstration."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from projects import ROOT, free_port, leafclick, run
from servers import serving, wait_until

from leafclick import load_model
from leafclick.deployment import journal
from leafclick.deployment.operations import deploy
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.serving.ranking import Ranker
from leafclick.stream.joiner import JoinerConfig
from leafclick.stream.trainer import TrainerConfig

pytestmark = pytest.mark.slow


def browse(server, pages, slate_column="slate_id"):
    """Rank each page and click on every other one. Returns the rows shown, as a log."""
    log = []
    for number, (context, candidates) in enumerate(pages):
        request = {"context": context, "candidates": candidates, "top": 3}
        slate = server.post("/rank", request).json
        for slot, item in enumerate(slate["items"]):
            click = {"request_id": slate["request_id"], "index": item["index"]}
            if clicked := number % 2 == 0 and slot == number % 3:
                assert server.post("/click", click).status == 200
            placed = {
                slate_column: slate["request_id"],
                "position": slot + 1,
                "click": int(clicked),
            }
            log.append(context | candidates[item["index"]] | placed)
    for wrong in ({"request_id": "unheard of"}, {"index": 200}):
        assert server.post("/click", click | wrong).status == 200
    return log


def assert_journal_has(live, log):
    """The rows that the deployment has learnt, typed, against the log's."""
    model = load_model(live)
    exports = (journal.read_exports(folder, model) for folder in live.glob("kept/rows-*"))
    learnt = pd.concat(table.to_pandas() for found in exports for e in found for table in e.tables)
    expected = labelled_frame(log, model.dataset, ()).to_pandas()
    rows = [frame[list(expected)].to_numpy().tolist() for frame in (learnt, expected)]
    assert sorted(rows[0]) == sorted(rows[1])


def later_scores(server, log):
    rows = [row | {"time": "2024-03-06T12:00:00Z"} for row in log]
    return server.post("/score", {"rows": rows}).json["p_click"], rows


def test_by_files_the_server_learns_exactly_what_its_workers_served(model, live, pages):
    with serving(live, "--log", "--workers", 2) as server:
        log = browse(server, pages[:40])
        before, rows = later_scores(server, log)
        events = 40 + 20
        file = live / "served/events.jsonl"
        wait_until(lambda: file.exists() and file.read_text().count("\n") == events)
        leafclick("update", live)
        expected = model.update(log).predict_proba(rows)[:, 1].tolist()
        wait_until(lambda: later_scores(server, log)[0] != before)
        wait_until(lambda: later_scores(server, log)[0] == expected, seconds=30)
        log += browse(server, pages[40:50])
        assert server.metric("dropped_events_total") == 0 and server.stop() == 0
    leafclick("update", live)
    assert_journal_has(live, log)


def test_by_redis_the_trainer_learns_exactly_what_was_served(
    redis_installed, model, pages, tmp_path
):
    from leafclick.stream.live.broker import Broker
    from leafclick.stream.live.server import local_server
    from leafclick.stream.live.shard import run_shard
    from leafclick.stream.live.training import TrainerJob, run_trainer

    model = replace(model, dataset=model.dataset.model_copy(update={"slate": "request_id"}))
    deploy(model, live := tmp_path / "live")
    with local_server() as address, serving(live, "--redis", address) as server:
        (broker := Broker(address)).shards(propose=2)
        log = browse(server, pages[:40], "request_id")
        before, rows = later_scores(server, log)
        streams = [
            broker.key(kind, shard) for kind in ("impressions", "clicks") for shard in (0, 1)
        ]
        wait_until(lambda: sum(map(broker.client.xlen, streams)) == len(log) + 20)
        for stream in streams:
            broker.client.xadd(stream, {"end": 1})
        joined = [run_shard(broker, shard, 2, JoinerConfig(window="10m"), "1m") for shard in (0, 1)]
        assert [(counts.coverage, dead_letters) for counts, dead_letters in joined] == [(1, 0)] * 2
        run_trainer(
            broker, TrainerJob(load_model(live), TrainerConfig(), live, 60, lambda *_: None)
        )
        assert_journal_has(live, log)
        expected = load_model(live).predict_proba(rows)[:, 1]
        wait_until(lambda: later_scores(server, log)[0] == expected.tolist(), seconds=30)
        assert not np.allclose(expected, before)


def test_a_dead_redis_fails_no_request_and_its_events_are_counted(redis_installed, live, pages):
    with serving(live, "--redis", f"redis://127.0.0.1:{free_port()}") as server:
        browse(server, pages[:10])
        wait_until(lambda: server.metric("dropped_events_total") == 10 + 5, seconds=30)
        assert server.log.count("events are being dropped") == 1


def test_the_demonstration_serves_each_hour_with_a_new_version(tmp_path):
    done = run(tmp_path, "leafclick", "demo", "site", "--hours", 2)
    hours = [line.split() for line in done.stdout.splitlines() if "v0000" in line]
    assert [hour[0] for hour in hours] == ["v000001", "v000002"]
    rows = pd.read_parquet(tmp_path / "site/live/served/rows")
    assert len(rows) == 5 * sum(int(hour[1]) for hour in hours)
    assert rows["click"].sum() == sum(int(hour[2]) for hour in hours)
    readmes_call = re.search(r"/rank -d '([^']*)'", (ROOT / "README.md").read_text())[1]
    slate = Ranker(load_model(tmp_path / "site/live")).rank(**json.loads(readmes_call))
    assert len(slate.indices) == 2
