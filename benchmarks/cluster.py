"""Ingest and features on a Dask cluster whose processes may each hold far less than the log.

`python -m benchmarks.cluster ROWS` takes another size. It needs about 1 kB of disk for each row.
"""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from distributed import Client

from benchmarks.project import ROOT, project
from leafclick.logs.datasets.dataset import load_dataset
from leafclick.logs.simulator import parse_simulation, write_log

ROWS = 20_000_000
WORKERS = 3
TASK_MEMORY = "1GB"
CAP = 1_500_000_000  # bytes of anonymous memory, above which a process fails the benchmark


def main(rows: int = ROWS) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    params = {"compute.scheduler": f"tcp://127.0.0.1:{port}", "compute.memory": TASK_MEMORY}
    with project(params, {"simulate": None, "files": ["log.parquet"]}) as folder:
        _simulate(folder / "data", rows)
        with _cluster(folder, port) as cluster:
            _run("check", folder, cluster)
            names = " | ".join(f"{name}, GB" for name in ("Driver", *cluster))
            print(
                f"| Stage | Wall, s | CPU, s | Of that, on workers | {names} | With mapped files |"
            )
            print("|---" + "|--:" * (5 + len(cluster)) + "|")
            for stage in ("ingest", "split", "features"):
                print(_run(stage, folder, cluster), flush=True)
        _print_sizes(folder / "artifacts", rows)


def _simulate(folder: Path, rows: int) -> None:
    settings = load_dataset("simulated", ROOT).simulate | {"rows": rows}
    write_log(folder, parse_simulation(settings, "The simulated dataset"), seed=0)


@contextmanager
def _cluster(folder: Path, port: int) -> Iterator[dict[str, psutil.Popen]]:
    """Dask's own limit is off, since it counts memory-mapped files."""
    address, environment = f"tcp://127.0.0.1:{port}", os.environ | {"PYTHONPATH": "src"}
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
    commands = {"Scheduler": ["scheduler", "--port", str(port)]}
    commands |= {f"Worker {k + 1}": worker for k in range(WORKERS)}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        processes = {}
        for name, command in commands.items():
            processes[name] = psutil.Popen(["dask", *command, *local], cwd=folder, env=environment)
            stack.enter_context(processes[name])
            stack.callback(processes[name].kill)
        with Client(address, timeout=120) as client:
            client.wait_for_workers(WORKERS, 120)
        yield processes


def _run(stage: str, folder: Path, cluster: dict[str, psutil.Popen]) -> str:
    """Run a stage without DVC, whose cache would copy the matrix. Returns its row of the table."""
    start, before = time.perf_counter(), {name: _cpu(p) for name, p in cluster.items()}
    driver = psutil.Popen(["sh", "stage.sh", stage], cwd=folder, stdout=2)
    processes = {"Driver": driver} | cluster
    anonymous, resident, cpu = dict.fromkeys(processes, 0), 0, {}
    while driver.poll() is None:
        for name, process in processes.items():
            with suppress(psutil.NoSuchProcess):
                memory, cpu[name] = process.memory_info(), _cpu(process) - before.get(name, 0)
                anonymous[name] = max(anonymous[name], memory.rss - memory.shared)
                resident = max(resident, memory.rss)
            if anonymous[name] > CAP:
                driver.kill()
                sys.exit(f"{name} took {anonymous[name] / 1e9:.2f} GB in {stage}, above the cap")
        time.sleep(0.05)
    if driver.returncode:
        sys.exit(f"{stage} failed")
    total, on_workers = sum(cpu.values()), sum(s for n, s in cpu.items() if n.startswith("Worker"))
    cells = [f"{time.perf_counter() - start:.0f}", f"{total:.0f}", f"{on_workers / total:.0%}"]
    cells += [f"{peak / 1e9:.2f}" for peak in (*anonymous.values(), resident)]
    return f"| `{stage}` | {' | '.join(cells)} |"


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _print_sizes(artifacts: Path, rows: int) -> None:
    typed = sum(
        batch.nbytes for batch in pq.ParquetFile(artifacts / "log/log.parquet").iter_batches()
    )
    matrix, history = (
        (artifacts / name).stat().st_size
        for name in ("features/matrix.npy", "featurizer/log_end/counters.0.states")
    )
    print(
        f"\n{rows:,} simulated rows take {typed / 1e9:.1f} GB as typed columns, "
        f"{matrix / 1e9:.1f} GB as features, and {history / 1e9:.1f} GB as saved history. "
        f"The cap is {CAP / 1e9:g} GB a process."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
