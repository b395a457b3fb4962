"""What the release stored opens whole, and continues as it did under the release."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import leafclick, read, unpack_release

from leafclick import BayesianProbit, OnlineLogistic, load_model

HERE = Path(__file__).parent
SCORES = pd.read_csv(HERE / "scores.csv")
LEARNERS = sorted(path.stem for path in (HERE / "learners").glob("*.npz"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    for name in ("models", "loop", "store", "project"):
        unpack_release(name, folder)
    return folder


def assert_scores(model, column):
    p = load_model(model).predict_proba(SCORES)[:, 1]
    np.testing.assert_allclose(p, SCORES[column], rtol=1e-9)


def test_a_model_with_a_side_table_scores_as_when_it_was_saved():
    rows = pd.read_csv(HERE / "format_1/rows.csv")
    p = load_model(HERE / "format_1/model").predict_proba(rows)[:, 1]
    np.testing.assert_allclose(p, rows["p_click"], rtol=1e-9)


@pytest.mark.parametrize("name", ["best", "hybrid", "live_bopr"])
def test_a_model_scores_as_when_it_was_saved(stored, name):
    assert_scores(stored / name, name)


@pytest.mark.parametrize("name", LEARNERS)
def test_an_online_learner_goes_on_learning_as_it_did(name):
    rows = pd.read_csv(HERE / "learners/rows.csv")
    kind = BayesianProbit if name == "bopr" else OnlineLogistic
    learner = kind.load(HERE / f"learners/{name}.npz")
    learner.partial_fit(rows[["a", "b", "c"]].to_numpy(), rows["click"])
    np.testing.assert_allclose(learner.progressive_proba_, rows[name], rtol=1e-9)


def test_a_tracking_store_keeps_its_runs_and_its_registered_model(stored):
    from mlflow.artifacts import download_artifacts

    from leafclick.tracking.store import open_store

    with open_store(stored) as store:
        runs = {run.info.run_name: run for run in store.client.search_runs([store.experiment])}
        model = download_artifacts("models:/leafclick/1", dst_path=stored / "registered")
    assert len(runs) == 23
    assert runs["best"].data.metrics["ne"] == pytest.approx(
        read(stored / "reports/metrics.json")["models"]["best"]["ne"]
    )
    assert_scores(Path(model, "artifacts/model"), "best")


@pytest.fixture(scope="module")
def address():
    pytest.importorskip("redis", reason="the extra leafclick[stream] is not installed")
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not on PATH")
    from leafclick.stream.live.server import local_server

    with local_server() as address:
        yield address


def restore_keys(address, dump):
    import redis

    with redis.Redis.from_url(address) as client:
        client.flushall()
        for key, value in dump["strings"].items():
            client.set(key, value.encode("latin-1"))
        for key, entries in dump["streams"].items():
            for entry, fields in entries:
                client.execute_command("XADD", key, entry, *(f.encode("latin-1") for f in fields))


@pytest.mark.parametrize("learner", ["sgd", "bopr"])
def test_a_live_loop_continues_from_its_checkpoints(stored, address, learner, monkeypatch, request):
    handler = signal.getsignal(signal.SIGTERM)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, handler))
    monkeypatch.chdir(shutil.copytree(stored / ".mlflow", stored / f"{learner}/.mlflow").parent)
    restore_keys(address, read(stored / f"{learner}.json"))

    counts = leafclick("stream", "joiner", "--redis", address)
    expected = (stored / "joiner.txt").read_text().splitlines()
    assert {tuple(line.split()) for line in expected} <= {
        tuple(line.split()) for line in counts.splitlines()
    }
    options = ["--learner", learner, "--no-coverage-correction", "--redis", address]
    leafclick("stream", "trainer", stored / "hybrid", "-o", "published", *options)
    assert_scores("published/latest", f"live_{learner}")
