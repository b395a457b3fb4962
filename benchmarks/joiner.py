"""The joiner against DuckDB's batch join, its memory on a longer stream, and its rate on Redis.

Run it as `python benchmarks/joiner.py [--rows N]`. Both sides read the same files, write the same
rows as Parquet, and get the same number of threads. DuckDB is not asked to keep the time order.
"""

import argparse
import multiprocessing
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import pyarrow as pa

from leafclick import compute
from leafclick.stream import files
from leafclick.stream.joiner import Joining

JOINING = Joining(window="10m")
THREADS = 1
ROUNDS = 3


def write_events(folder: Path, rows: int, suffix: str) -> tuple[Path, Path]:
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
    compute.limit(compute.Compute(workers=THREADS))
    pa.set_cpu_count(THREADS)
    files.join_files(shown, clicked, JOINING, target)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare_speed(folder: Path, rows: int, suffix: str) -> None:
    events = write_events(folder, rows, suffix)
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    runs = partial(stream_join, *events, ours), partial(batch_join, *events, theirs)
    times = [[seconds(run) for run in runs] for _ in range(1 + ROUNDS)][1:]  # one to warm up
    digest = "SELECT count(*), sum(label), sum(hash(request_id, label, f0, f7)) FROM '{}'"
    answers = [duckdb.sql(digest.format(path)).fetchall() for path in (ours, theirs)]
    if answers[0] != answers[1]:
        raise SystemExit(f"The two joins disagree: {answers}")
    print(
        f"{suffix[1:]:>8}: joiner {median(a for a, _ in times):.2f} s, "
        f"DuckDB {median(b for _, b in times):.2f} s, "
        f"median ratio {median(a / b for a, b in times):.2f} (target: at most 5)"
    )


def peak_megabytes(shown: Path, clicked: Path, target: Path) -> float:
    """Linux only: `ru_maxrss` would include the peak of the parent process."""
    stream_join(shown, clicked, target)
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def compare_memory(folder: Path, rows: int, suffix: str) -> None:
    peaks = []
    for length in (rows, 10 * rows):
        events = write_events(folder, length, suffix)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peaks.append(fresh.apply(peak_megabytes, (*events, folder / "ours.parquet")))
    print(
        f"{suffix[1:]:>8}: {peaks[0]:.0f} MB at 1x, {peaks[1]:.0f} MB at 10x, "
        f"ratio {peaks[1] / peaks[0]:.2f}"
    )


@contextmanager
def local_redis(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout or () if "Ready to accept" in line)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def compare_live(folder: Path, rows: int) -> None:
    """One shard, commits included, against the same client reading the same entries."""
    from leafclick.stream.live.broker import Broker
    from leafclick.stream.live.replay import replay
    from leafclick.stream.live.shard import run_shard

    def merely_read(broker: Broker) -> None:
        for kind in sources:
            start = "-"
            while entries := broker.read(broker.key(kind, 0), start, 10_000):
                start = "(" + entries[-1][0].decode()

    shown, clicked = write_events(folder, rows, ".parquet")
    sources = {
        "impressions": partial(files.read_impressions, shown),
        "clicks": partial(files.read_clicks, clicked),
    }
    times = []
    with local_redis(folder) as address:
        for turn in range(ROUNDS):
            broker = Broker(address, f"round{turn}")
            events = sum(replay(broker, sources, "benchmark", shards=1).values())
            reading = seconds(partial(merely_read, broker))
            times.append((seconds(partial(run_shard, broker, 0, 1, JOINING, "1m")), reading))
    print(
        f"   redis: joiner {events / median(a for a, _ in times):,.0f} events/s, "
        f"reading alone {events / median(b for _, b in times):,.0f}, "
        f"median ratio {median(b / a for a, b in times):.2f} (target: at least 0.5)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"Time to join {rows:,} impressions, {THREADS} thread each")
        for suffix in (".jsonl", ".csv", ".parquet"):
            compare_speed(folder, rows, suffix)
        if Path("/proc/self/status").exists():
            print("Peak memory of the whole process, by the length of the stream")
            for suffix in (".jsonl", ".parquet"):
                compare_memory(folder, rows, suffix)
        if shutil.which("redis-server"):
            print(f"Live rate of one shard, on {rows // 2:,} impressions")
            compare_live(folder, rows // 2)
        else:
            print("The live rate is not measured: redis-server is not on PATH.")


if __name__ == "__main__":
    main()
