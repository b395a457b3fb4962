"""Dask, as a real scheduler and two worker processes on loopback."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client
from projects import (
    configure,
    contents,
    edit,
    free_port,
    read,
    run,
    run_stages,
    run_study,
    run_until,
)

from leafclick.cluster.connection import connect, open_pool
from leafclick.compute import ComputeConfig
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.schema import InputError

pytestmark = pytest.mark.slow


class Cluster:
    def __init__(self, folder):
        self.folder, self.stack, port = folder, ExitStack(), free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self.start("scheduler", "--port", str(port))
        self.workers = {}
        self.client = self.stack.enter_context(Client(self.address, set_as_default=False))

    def start(self, *arguments):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(["dask", *arguments, *quiet], cwd=self.folder)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def top_up(self):
        while len(self.workers) < 2:
            process = self.start("worker", self.address, "--nthreads", "1", "--no-nanny")
            self.workers[process.pid] = process
        self.client.wait_for_workers(2, 60)

    def tasks_done(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    @contextmanager
    def losing_a_worker(self):
        """Kills a worker that has finished one task and is at another."""
        victim, pid = next(iter(self.client.run(os.getpid).items()))
        before, ended = self.tasks_done()[victim], threading.Event()

        def kill():
            while not ended.wait(0.002):
                if self.tasks_done()[victim] > before and self.client.processing()[victim]:
                    return self.workers.pop(pid).kill()
            return None

        threading.Thread(target=kill, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
        assert pid not in self.workers


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    with cluster.stack:
        yield cluster


@pytest.fixture
def cluster(running):
    running.top_up()
    return running


def test_a_distributed_fit_is_as_good_as_a_local_one(cluster, tmp_path):
    spread = {"compute.scheduler": cluster.address, "compute.distributed_fit": True}
    settings = {"sampling.negative_rate": 0.5, "trees.tuning": [], "normalizations": ["standard"]}
    settings |= {"trees.max_trees": 1000, "trees.learning_rate": 0.05}  # the defaults
    settings |= {"linear.c": [0.00003, 0.0001, 0.0003, 0.001, 0.003]}
    before, models = cluster.tasks_done(), {}
    for name, changes in (("local", settings), ("spread", settings | spread)):
        run_until(configure(tmp_path / name, changes, rows=100_000), "evaluate")
        models[name] = read(tmp_path / name / "reports/metrics.json")["models"]
    assert all(count > before[worker] + 100 for worker, count in cluster.tasks_done().items())
    forest = (tmp_path / "spread/artifacts/trees/forest.txt").read_text()
    assert "[num_machines: 2]" in forest and forest.count("Tree=") < 900
    assert models["spread"]["lr"]["ne"] == pytest.approx(models["local"]["lr"]["ne"], rel=1e-5)
    for name, local in models["local"].items():
        assert models["spread"][name]["ne"] == pytest.approx(local["ne"], rel=0.002), name


def test_workers_ingest_and_featurize_to_the_same_bytes(cluster, tmp_path, monkeypatch):
    local, spread = (configure(tmp_path / name, rows=4000) for name in ("local", "spread"))
    run_until(local, "features")
    edit(spread / "params.yaml", {"compute.scheduler": cluster.address})
    for rows_reader in ("logs.datasets.scan.Scan.read", "features.keyed.KeyedRows.of"):
        monkeypatch.setattr(f"leafclick.{rows_reader}", None)  # in the driver alone
    monkeypatch.setattr("leafclick.training.featurize.BLOCK_ROWS", 1000)
    before = cluster.tasks_done()
    run_until(spread, "features")
    assert all(count > before[worker] for worker, count in cluster.tasks_done().items())
    for folder in ("artifacts", "reports"):
        assert contents(spread / folder) == contents(local / folder)


def test_ingest_and_features_outlive_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("leafclick.logs.io.parts.PART_BYTES", 1000)
    (tmp_path / "log.csv").write_text("y,a\n" + "".join(f"{k % 2},v{k}\n" for k in range(4000)))
    dataset = Dataset(files=[tmp_path / "log.csv"], label="y", columns={"a": "categorical"})
    ingest(dataset, tmp_path / "local.parquet")
    with cluster.losing_a_worker(), open_pool(ComputeConfig(scheduler=cluster.address)) as pool:
        ingest(dataset, tmp_path / "spread.parquet", pool)
    assert (tmp_path / "spread.parquet").read_bytes() == (tmp_path / "local.parquet").read_bytes()

    cluster.top_up()
    monkeypatch.setattr("leafclick.training.featurize.BLOCK_ROWS", 1000)
    project = configure(tmp_path / "project", rows=4000)
    run_until(project, "features")
    local = contents(project / "artifacts")
    edit(project / "params.yaml", {"compute.scheduler": cluster.address})
    with cluster.losing_a_worker():
        run_stages(project, "features")
    assert contents(project / "artifacts") == local


def test_a_worker_names_the_faulty_line_of_the_whole_file(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("leafclick.logs.io.parts.PART_BYTES", 1000)
    (tmp_path / "log.csv").write_text("y,a\n" + "0,x\n1,z\n" * 500 + '1,"x\n')
    dataset = Dataset(files=[tmp_path / "log.csv"], label="y", columns={"a": "categorical"})
    with (
        pytest.raises(InputError, match=r"log\.csv, line 1002: a quoted value does not end"),
        open_pool(ComputeConfig(scheduler=cluster.address)) as pool,
    ):
        ingest(dataset, tmp_path / "log.parquet", pool)


def test_trials_give_the_local_results_even_if_a_worker_is_killed(cluster, copy):
    run_study(copy, "negative_sampling")
    local = contents(copy / "reports/studies")
    edit(copy / "params.yaml", {"compute.scheduler": cluster.address})
    (copy / "reports/studies/negative_sampling.csv").unlink()
    with cluster.losing_a_worker():
        run_study(copy, "negative_sampling")
    assert contents(copy / "reports/studies") == local


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"compute.scheduler": f"tcp://127.0.0.1:{free_port()}"}, "No Dask scheduler answers"),
        ({"compute.distributed_fit": True}, "distributed_fit needs the address"),
    ],
    ids=["unreachable", "unnamed"],
)
def test_a_missing_scheduler_stops_the_first_stage(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        run_stages(configure(tmp_path, settings), "check")


def kill_during_work(cluster, victims, needing_every_worker=False):
    with connect(ComputeConfig(scheduler=cluster.address)) as connected, ExitStack() as stack:
        if needing_every_worker:
            stack.enter_context(connected.needing_every_worker())
        work = connected.submit(time.sleep, 60)
        threading.Timer(0.2, lambda: [victim.kill() for victim in victims]).start()
        work.result()


def test_the_death_of_a_needed_worker_or_of_all_ends_in_one_error(cluster, monkeypatch, caplog):
    monkeypatch.setattr("leafclick.cluster.connection.WORKER_SECONDS", 3)
    with pytest.raises(InputError, match="died while it was growing trees"):
        kill_during_work(cluster, [cluster.workers.popitem()[1]], needing_every_worker=True)
    with pytest.raises(InputError, match=r"Every Dask worker has died.*dask worker tcp"):
        kill_during_work(cluster, [cluster.workers.popitem()[1]])
    assert "waiting 3 s for another" in caplog.text


def test_the_death_of_the_scheduler_ends_in_one_line(tmp_path):
    cluster = Cluster(tmp_path)
    with cluster.stack:
        cluster.start("worker", cluster.address, "--nthreads", "1", "--no-nanny")
        cluster.client.wait_for_workers(1, 60)
        cluster.client.close()
        program = f"""if True:
            import os, sys, time
            from leafclick.cluster.connection import ComputeConfig, InputError, connect
            try:
                with connect(ComputeConfig(scheduler="{cluster.address}")) as cluster:
                    work = cluster.submit(time.sleep, 60)
                    os.kill({cluster.scheduler.pid}, 9)
                    work.result()
            except InputError as error:
                sys.exit(error)"""
        said = run(tmp_path, sys.executable, "-c", program, check=False).stderr
    assert said.count("\n") == 1, said
    assert said.startswith(f"The Dask scheduler at {cluster.address} has stopped answering")
