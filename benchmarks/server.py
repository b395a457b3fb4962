"""`leafclick serve` with 50 candidates, beside the scoring in it and beside MLflow's endpoint.

`python -m benchmarks.server FOLDER` keeps the models in FOLDER, to measure them again.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from numpy.testing import assert_allclose

import leafclick
from benchmarks.http_client import Server, running
from benchmarks.serving import _as_json
from benchmarks.serving_logs import prepare
from benchmarks.timing import cpu_seconds, duration, one_core
from leafclick import load_model
from leafclick.deployment.operations import deploy
from leafclick.model.model import Model
from leafclick.records import Run
from leafclick.tracking.publish import start_run
from leafclick.tracking.registry import Registration, address, register
from leafclick.tracking.store import open_store

# Each log, and the columns that differ between the candidates of a request.
LOGS = {
    "simulated_news": ["article_id"],
    "simulated": ["ad_id", "advertiser_id", "topic", "format", "bid"],
}
CANDIDATES, TOP, WORKERS = 50, 4, 4
ROUNDS, REQUESTS, ALONE, CONNECTIONS = 5, 400, 200, 8
EVENTS_WRITTEN = 0.1  # seconds after a request
PROGRAMS = Path(sys.executable).parent


class Request(NamedTuple):
    context: dict
    candidates: list[dict]
    rows: list[dict]  # the two together, as one slate


class Round(NamedTuple):
    cpu: float  # the server's, for a request
    latencies: list[float]
    answers: list[dict]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder))


def compare(folder: Path) -> None:
    warnings.simplefilter("ignore", UserWarning)  # of a stale model
    for name in LOGS:
        if not (folder / name / "source.txt").exists():
            prepare(name, folder / name)
    speed = "Server's CPU | Scoring | Ratio | A second, on one core | Times MLflow's | p50 | p99"
    print(f"| Log | Request | {speed} |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in LOGS:
        _print_speed(folder / name)
    print()
    _print_memory(folder / "simulated_news")


def _print_speed(folder: Path) -> None:
    """The servers share one core, and take turns. The first round warms them up."""
    model = load_model(folder / "model")
    ranking_model = load_model(folder / "model")  # so that each remembers what its server does
    requests = _requests(model, folder, (1 + ROUNDS) * REQUESTS)
    rounds: list[dict[str, tuple[Round, float]]] = []
    with _servers(folder / "model") as (scorer, ranker, logger, mlflow):
        for start in range(0, len(requests), REQUESTS):
            some = requests[start : start + REQUESTS]
            to_rank = [{"context": r.context, "candidates": r.candidates, "top": TOP} for r in some]
            scored = _round(scorer, "/score", [{"rows": r.rows} for r in some])
            scoring = _scoring_cpu(model, [r.rows for r in some]) / REQUESTS
            ranked = _round(ranker, "/rank", to_rank)
            calls = [rows for r in some for rows in (r.rows, r.rows[:TOP])]
            ranking = _scoring_cpu(ranking_model, calls) / REQUESTS
            logged = _round(logger, "/rank", to_rank)
            theirs = _round(mlflow, "/invocations", [{"dataframe_records": r.rows} for r in some])
            for ours, peers in zip(scored.answers, theirs.answers, strict=True):
                assert_allclose(ours["p_click"], peers["predictions"])
            rounds.append(
                {
                    "`/score`": (scored, scoring),
                    "`/rank`": (ranked, ranking),
                    "`/rank`, with `--log`": (logged, ranking),
                    "MLflow": (theirs, scoring),
                }
            )
    mlflow_cpu = np.array([one["MLflow"][0].cpu for one in rounds[1:]])
    for title in rounds[0]:
        measured, inside = zip(*(one[title] for one in rounds[1:]), strict=True)
        cpu = np.array([one.cpu for one in measured])
        latencies = np.concatenate([one.latencies for one in measured])
        cells = [
            f"`{folder.name}` | {title}",
            f"{duration(np.median(cpu))} | {duration(np.median(inside))}",
            f"{np.median(cpu / inside):.2f}",
            f"{1 / np.median(cpu):,.0f} | {np.median(mlflow_cpu / cpu):.1f}",
            *map(duration, np.percentile(latencies, [50, 99])),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def _requests(model: Model, folder: Path, count: int) -> list[Request]:
    """Each has the context of one later row of the log, and the items of 50 others."""
    dataset, rng = model.dataset, np.random.default_rng(0)
    log = _as_json(pq.read_table(folder / "requests.parquet"), model)
    own = LOGS[folder.name]
    requests = []
    for number in range(count):
        visit, *others = (log[row] for row in rng.integers(len(log), size=1 + CANDIDATES))
        unshared = {*own, dataset.slate, dataset.position}
        context = {name: value for name, value in visit.items() if name not in unshared}
        context[dataset.time.column] = (model.as_of + timedelta(seconds=1 + number)).isoformat()
        candidates = [{name: other[name] for name in own} for other in others]
        placed = {dataset.slate: f"page{number}"} if dataset.slate else {}
        placed |= {dataset.position: 1} if dataset.position else {}
        rows = [context | candidate | placed for candidate in candidates]
        requests.append(Request(context, candidates, json.loads(json.dumps(rows))))
    return requests


@contextmanager
def _servers(model: Path) -> Iterator[list[Server]]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        deploy(load_model(model), folder / "live")
        with open_store(folder) as store:
            run = start_run(store, Run(name="served"))
            registered = address(register(store, Registration("served", model, ""), run))
        # MLflow runs its own copy of our code, which would compile every kernel again.
        [copy] = folder.glob("**/code/leafclick")
        shutil.copytree(Path(leafclick.__file__).parent, copy, dirs_exist_ok=True)
        ours = [PROGRAMS / "leafclick", "serve", "live"]
        theirs = [PROGRAMS / "mlflow", "models", "serve", "--env-manager=local", "-m", registered]
        theirs += ["--timeout=600"]
        environment = {"MLFLOW_TRACKING_URI": store.uri, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        with one_core():
            commands = ours, ours, [*ours, "--log"], theirs
            servers = [stack.enter_context(running(c, folder, **environment)) for c in commands]
        yield servers


def _round(server: Server, route: str, bodies: list[dict]) -> Round:
    """The first half is timed one request after another. The rest give the CPU time under load."""
    sent, latencies, answers = [json.dumps(body).encode() for body in bodies], [], []
    server.connection.close()  # it may have been idle for too long
    for body in sent[:ALONE]:
        started = time.perf_counter()
        answers.append(server.post(route, body))
        latencies.append(time.perf_counter() - started)
    time.sleep(EVENTS_WRITTEN)
    before = server.cpu_seconds()
    server.post_all(route, sent[ALONE:], CONNECTIONS)
    time.sleep(EVENTS_WRITTEN)
    cpu = (server.cpu_seconds() - before) / len(sent[ALONE:])
    return Round(cpu, latencies, [json.loads(answer) for answer in answers])


def _scoring_cpu(model: Model, calls: list[list[dict]]) -> float:
    return cpu_seconds(lambda: [model.predict_proba(rows) for rows in calls])


def _print_memory(folder: Path) -> None:
    """PSS charges each process its share of a page that several have mapped."""
    requests = _requests(load_model(folder / "model"), folder, REQUESTS)
    command = [PROGRAMS / "leafclick", "serve", "model", "--workers", WORKERS]
    with running(command, folder) as server:
        while not re.search(rf"model_version\{{.*\}} {WORKERS}", server.get("/metrics")):
            time.sleep(0.5)
        for request in requests:
            server.connection.close()  # a new connection may reach another worker
            server.post("/score", json.dumps({"rows": request.rows}).encode())
        mappings = [mapping for process in server.processes() for mapping in process.memory_maps()]
    history = [mapping for mapping in mappings if mapping.path.endswith(".states")]
    stored = sum(file.stat().st_size for file in (folder / "model").glob("*.states"))
    print(f"| With {WORKERS} workers | On disk | Sum of RSS | Sum of PSS |\n|---|--:|--:|--:|")
    for title, size, some in (("The history", _mb(stored), history), ("Everything", "", mappings)):
        rss, pss = sum(one.rss for one in some), sum(one.pss for one in some)
        print(f"| {title} | {size} | {_mb(rss)} | {_mb(pss)} |")


def _mb(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


if __name__ == "__main__":
    compare(Path(sys.argv[1]).resolve())
