"""The joiner against DuckDB's batch join, its memory on a longer stream, and the loop on Redis.

Run it as `python -m benchmarks.joiner [--rows N]`. Both joins read the same files, write the same
rows as Parquet, and get the same number of threads. DuckDB is not asked to keep the time order.
"""

import argparse
import logging
import multiprocessing
import os
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import median

import duckdb
import pandas as pd
import pyarrow as pa

from benchmarks.timing import ROUNDS, peak_bytes, seconds
from leafclick import compute
from leafclick.model.model import Model
from leafclick.records import Run
from leafclick.stream import files
from leafclick.stream.example import example, write_events
from leafclick.stream.joiner import JoinerConfig
from leafclick.stream.live.broker import Broker
from leafclick.stream.live.replay import Source, replay
from leafclick.stream.live.server import local_server
from leafclick.stream.live.shard import run_shard
from leafclick.stream.live.training import TrainerJob, run_trainer
from leafclick.stream.trainer import TrainerConfig
from leafclick.tracking.live import live_run

Line = tuple[str, str, str, str, str]
HEADER = ("Measurement", "leafclick", "Against", "Ratio", "Target")
ROWS = 500_000
JOINING = JoinerConfig(window="10m")
THREADS = 1


def write_files(folder: Path, rows: int, suffix: str) -> tuple[Path, Path]:
    """Fifty impressions a second with eight features; 3% are clicked, a sixth of them too late."""
    shown, clicked = folder / f"impressions{suffix}", folder / f"clicks{suffix}"
    features = ", ".join(f"'v' || hash(n, {k}) % {10 ** (1 + k % 4)} AS f{k}" for k in range(8))
    events = f"FROM range({rows}) AS numbers(n) SELECT 'r' || n AS request_id, 1.7e9 + n / 50"
    duckdb.sql(f"COPY ({events} AS time, {features}) TO '{shown}'")
    duckdb.sql(f"""
        COPY ({events} + hash(n, 'delay') % 720 + 0.5 AS time WHERE hash(n) % 100 < 3 ORDER BY time)
        TO '{clicked}'""")
    return shown, clicked


def batch_join(shown: Path, clicked: Path, target: Path) -> None:
    with duckdb.connect(config={"threads": THREADS}) as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(f"""
            COPY (
                SELECT s.* REPLACE (to_timestamp(s.time) AS time),
                    coalesce(c.time - s.time <= 600, false)::TINYINT AS label
                FROM '{shown}' AS s LEFT JOIN (
                    SELECT request_id, min(time) AS time FROM '{clicked}' GROUP BY request_id
                ) AS c USING (request_id)
            ) TO '{target}'""")


def stream_join(shown: Path, clicked: Path, target: Path) -> None:
    pa.set_cpu_count(THREADS)
    with compute.limited(THREADS):
        files.join_files(files.EventFile(shown), files.EventFile(clicked), JOINING, target)


def compare_speed(folder: Path, rows: int, suffix: str) -> Line:
    events = write_files(folder, rows, suffix)
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    runs = partial(stream_join, *events, ours), partial(batch_join, *events, theirs)
    times = [[seconds(run) for run in runs] for _ in range(1 + ROUNDS)][1:]  # one to warm up
    digest = "SELECT count(*), sum(label), sum(hash(request_id, label, f0, f7)) FROM '{}'"
    answers = [duckdb.execute(digest.format(path)).fetchall() for path in (ours, theirs)]
    if answers[0] != answers[1]:
        raise SystemExit(f"The two joins disagree: {answers}")
    return (
        f"Join {rows:,} impressions, {suffix[1:]}, {THREADS} thread",
        f"{median(a for a, _ in times):.2f} s",
        f"DuckDB: {median(b for _, b in times):.2f} s",
        f"{median(a / b for a, b in times):.2f}",
        "at most 5",
    )


def peak_megabytes(shown: Path, clicked: Path, target: Path) -> float:
    """Linux only: `ru_maxrss` would include the peak of the parent process."""
    stream_join(shown, clicked, target)
    return peak_bytes() / 1024 / 1000


def compare_memory(folder: Path, rows: int, suffix: str) -> Line:
    peaks = []
    for length in (rows, 10 * rows):
        events = write_files(folder, length, suffix)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peaks.append(fresh.apply(peak_megabytes, (*events, folder / "ours.parquet")))
    return (
        f"Peak memory on {10 * rows:,} impressions, {suffix[1:]}",
        f"{peaks[1]:.0f} MB",
        f"a tenth of them: {peaks[0]:.0f} MB",
        f"{peaks[1] / peaks[0]:.2f}",
        "about 1",
    )


def merely_read(broker: Broker) -> None:
    for kind in ("impressions", "clicks"):
        start = "-"
        while entries := broker.read(broker.key(kind, 0), start, 10_000):
            start = "(" + entries[-1][0].decode()


def join_live(address: str, name: str) -> None:
    run_shard(Broker(address, name), 0, 1, JOINING, "1m")


def sources_of(events: tuple[Path, Path]) -> dict[str, Source]:
    return {
        "impressions": partial(files.read_impressions, files.EventFile(events[0])),
        "clicks": partial(files.read_clicks, files.EventFile(events[1])),
    }


def time_live(address: str, model: Model, events: tuple[Path, Path], other: Pool) -> list[float]:
    """Events a second: read alone, joined, trained on, and joined and trained on in parallel."""
    job = TrainerJob(
        model, TrainerConfig(), events[0].with_name("models"), 60, lambda rows, metrics: None
    )
    apart, together = Broker(address, "apart"), Broker(address, "together")
    apart.client.flushdb()
    for broker in (apart, together):
        count = sum(replay(broker, sources_of(events), "benchmark", shards=1).values())

    def whole_loop() -> None:
        joining = other.apply_async(join_live, (address, together.name))
        run_trainer(together, job)
        joining.get()

    works: list[Callable[[], object]] = [
        partial(merely_read, apart),
        partial(other.apply, join_live, (address, apart.name)),
        partial(run_trainer, apart, job),
        whole_loop,
    ]
    return [count / seconds(work) for work in works]


def compare_live(folder: Path, rows: int) -> list[Line]:
    """One shard and the trainer, a process each, with their commits and published models."""
    model, days = example(training_days=4, days=8, rows=2 * rows)
    events = write_events(pd.concat(days), folder)
    with local_server() as address, multiprocessing.get_context("spawn").Pool(1) as other:
        rates = [time_live(address, model, events, other) for _ in range(1 + ROUNDS)][1:]
    parts = {"the joiner alone": "", "the trainer alone": "", "the whole loop": "at least 0.5"}
    return [
        (
            f"Live on {rows:,} simulated impressions, {part}",
            f"{median(rate[k] for rate in rates):,.0f} events/s",
            f"merely reading: {median(rate[0] for rate in rates):,.0f} events/s",
            f"{median(rate[k] / rate[0] for rate in rates):.2f}",
            target,
        )
        for k, (part, target) in enumerate(parts.items(), 1)
    ]


def time_training(broker: Broker, model: Model, folder: Path, mlflow: str) -> float:
    """The trainer's seconds, committing and reporting as often as it will. MLflow is "unused",
    "refusing" connections, or "hanging" on them."""
    broker.client.delete(broker.key("state", "trainer"))
    broker.client.copy(broker.key("kept"), broker.key("joined", 0), replace=True)
    unused = nullcontext(lambda rows, metrics: None)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if mlflow == "hanging":
            port.listen()
        os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port.getsockname()[1]}"
        with unused if mlflow == "unused" else live_run(folder, Run(name="benchmark")) as report:
            job = TrainerJob(model, TrainerConfig(), folder / "models", 0, report)
            taken = seconds(partial(run_trainer, broker, job))
            port.close()  # ends the request that hangs
    return taken


def compare_outage(folder: Path, rows: int) -> list[Line]:
    """The trainer while MLflow is down, against one that tracks nothing."""
    logging.getLogger("leafclick.tracking").setLevel(logging.ERROR)
    model, days = example(training_days=4, days=8, rows=2 * rows)
    events, states = write_events(pd.concat(days), folder), ("unused", "refusing", "hanging")
    with local_server() as address:
        count = replay(broker := Broker(address), sources_of(events), "benchmark", 1)["impressions"]
        join_live(address, broker.name)
        broker.client.copy(broker.key("joined", 0), broker.key("kept"))
        timed = partial(time_training, broker, model, folder)
        times = [list(map(timed, states)) for _ in range(1 + 3 * ROUNDS)][1:]
    return [
        (
            f"The trainer on {count:,} simulated rows, MLflow {states[k]}",
            f"{count / median(taken[k] for taken in times):,.0f} rows/s",
            f"no tracking: {count / median(taken[0] for taken in times):,.0f} rows/s",
            f"{median(taken[0] / taken[k] for taken in times):.2f}",
            "at least 0.9",
        )
        for k in (1, 2)
    ]


def show(line: Line) -> None:
    print("| " + " | ".join(line) + " |", flush=True)


def main(rows: int = ROWS) -> None:
    show(HEADER)
    print("|---" * len(HEADER) + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for suffix in (".jsonl", ".csv", ".parquet"):
            show(compare_speed(folder, rows, suffix))
        for suffix in (".jsonl", ".parquet") if Path("/proc/self/status").exists() else ():
            show(compare_memory(folder, rows, suffix))
        if shutil.which("redis-server") is None:
            print("\nThe live rates are not measured: redis-server is not on PATH.")
            return
        for line in compare_live(folder, rows // 2) + compare_outage(folder, rows // 2):
            show(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS)
    main(parser.parse_args().rows)
