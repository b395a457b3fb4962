"""Promotions that share a store, and promotions without one."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from mlflow import MlflowClient
from projects import ROOT, free_port, run, server

from leafclick.schema import InputError
from leafclick.stream.example import example
from leafclick.tracking import lock
from leafclick.tracking.champion import EARLIER, set_champion
from leafclick.tracking.store import Store

pytestmark = pytest.mark.slow

# The command, held just before it moves the alias until its rival has come as far.
AT_THE_SAME_MOMENT = """
import pathlib, time
from leafclick.cli import main
from leafclick.commands import promote

def together(*arguments, move=promote.set_champion):
    pathlib.Path("ready").touch()
    deadline = time.monotonic() + 120
    while len(list(pathlib.Path("..").glob("*/ready"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.001)
    move(*arguments)

promote.set_champion = together
main()
"""


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """Two models that would each be promoted, and the rows that follow them."""
    folder = tmp_path_factory.mktemp("rivals")
    model, days = example(2, days=3, rows=3000, click_rate=0.2)
    model.save(folder / "a")
    nudged = replace(model.predictor, intercept=model.predictor.intercept + 0.001)
    replace(model, predictor=nudged).save(folder / "b")
    next(days).to_csv(folder / "later.csv", index=False)
    return folder


@pytest.fixture(scope="module", params=["sqlite", "server"])
def uri(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    database = f"sqlite:///{folder}/mlflow.db"
    MlflowClient(database).create_experiment("leafclick", (folder / "artifacts").as_uri())
    if request.param == "sqlite":
        yield database
        return
    port = free_port()
    command = ["mlflow", "server", "--workers", "1"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with server(folder, port, *command, "--backend-store-uri", database, env=environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def store(uri):
    return Store(MlflowClient(uri, uri), uri, uri, experiment="1", local=False)


def project_in(folder):
    shutil.copytree(ROOT / "conf", folder / "conf")
    shutil.copy(ROOT / "params.yaml", folder)
    return folder


def versions_of(store, name, count):
    store.client.create_registered_model(name)
    run_id = store.client.create_run("1").info.run_id
    source = store.client.get_run(run_id).info.artifact_uri
    return [store.client.create_model_version(name, source, run_id) for _ in range(count)]


def test_of_two_promotions_from_different_folders_one_succeeds(rivals, store, tmp_path):
    def promote(name):
        command = sys.executable, "-c", AT_THE_SAME_MOMENT, "promote", rivals / name
        environment = {"MLFLOW_TRACKING_URI": store.uri}
        folder = project_in(tmp_path / name)
        return run(folder, *command, rivals / "later.csv", check=False, env=environment)

    with ThreadPoolExecutor() as pool:
        won, lost = sorted(pool.map(promote, "ab"), key=lambda done: done.returncode)
    assert (won.returncode, lost.returncode) == (0, 1), won.stderr + lost.stderr
    assert len(list(tmp_path.glob("*/ready"))) == 2
    model = store.client.get_registered_model("leafclick")
    champion = f"models:/leafclick/{model.aliases['champion']}"
    assert f"is {champion}." in won.stdout
    assert f"{champion} became the champion meanwhile" in lost.stderr
    assert model.tags == {}
    promotions = store.runs("tags.kind = 'promotion'")
    assert sorted(found.info.status for found in promotions) == ["FAILED", "FINISHED"]


def test_of_many_that_beat_one_champion_one_replaces_it(store):
    first, *others = versions_of(store, "crowd", 13)
    set_champion(store, first, beaten=None)
    champions = [str(first.version)]

    def replaces(version):
        try:
            set_champion(store, version, beaten=f"models:/crowd/{champions[-1]}")
        except InputError:
            return None
        return str(version.version)

    for start in (0, 4, 8):
        with ThreadPoolExecutor(4) as pool:
            [winner] = filter(None, pool.map(replaces, others[start : start + 4]))
        champions.append(winner)
    model = store.client.get_registered_model("crowd")
    assert [*model.tags[EARLIER].split(), str(model.aliases["champion"])] == champions


def test_the_claim_of_a_killed_process_is_cleared(store, monkeypatch):
    [version] = versions_of(store, "killed", 1)
    with subprocess.Popen(["true"]) as dead:
        pass
    claims = {"here": f"{socket.gethostname()}:{dead.pid}", "far": "another machine:1"}
    for key, process in claims.items():
        store.client.set_registered_model_tag("killed", lock.PREFIX + key, process)
    monkeypatch.setattr(lock, "LEASE", 1.0)
    began = time.monotonic()
    set_champion(store, version, beaten=None)
    assert time.monotonic() - began >= 1, "the other machine's process might have been alive"
    assert store.client.get_registered_model("killed").tags == {}


@pytest.mark.parametrize(
    ("variable", "hangs", "rollback"),
    [
        ("MLFLOW_TRACKING_URI", False, False),
        ("MLFLOW_TRACKING_URI", True, True),
        ("MLFLOW_REGISTRY_URI", False, True),
    ],
)
def test_without_mlflow_a_promotion_stops_with_one_line(
    rivals, tmp_path, variable, hangs, rollback
):
    arguments = ["--rollback"] if rollback else [rivals / "a", rivals / "later.csv"]
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if hangs:
            silent.listen()
        address = f"http://user:sesame@127.0.0.1:{silent.getsockname()[1]}"
        done = subprocess.run(
            ["leafclick", "promote", *arguments],
            cwd=project_in(tmp_path),
            env=os.environ | {variable: address},
            capture_output=True,
            text=True,
            timeout=90,  # MLflow's own retries take over four minutes
        )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("error: MLflow does not answer") and variable in line
    assert "sesame" not in line
