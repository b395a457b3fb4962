"""What each release stored opens whole, and continues as it did under that release."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import leafclick, read, unpack_release
from sklearn.preprocessing import OneHotEncoder

from leafclick import BayesianProbit, OnlineLogistic, load_model

HERE = Path(__file__).parent
VERSIONS = [1, 2]
MODELS = [(version, name) for version in VERSIONS for name in ("best", "hybrid", "live_bopr")]
MODELS += [(2, "untimed")]
LEARNERS = sorted(str(path.relative_to(HERE)) for path in HERE.glob("*/learners/*.npz"))
TRACKED_RUNS = {1: 23, 2: 16}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """For each version, a folder in which all its archives are unpacked."""
    folders = {version: tmp_path_factory.mktemp("release") for version in VERSIONS}
    for version, folder in folders.items():
        for archive in HERE.glob(f"format_{version}/*.tar.xz"):
            unpack_release(archive.name.removesuffix(".tar.xz"), folder, version)
    return folders


def table(version, name):
    return pd.read_csv(HERE / f"format_{version}/{name}.csv")


def assert_scores(model, rows, column):
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows[column], rtol=1e-9)


def test_the_first_model_with_a_side_table_scores_as_when_it_was_saved():
    assert_scores(load_model(HERE / "format_1/model"), table(1, "rows"), "p_click")


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_a_model_scores_as_when_it_was_saved(stored, version, name):
    assert_scores(load_model(stored[version] / name), table(version, "scores"), name)


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_a_model_learns_from_an_update_as_it_did(stored, version, name):
    updated = load_model(stored[version] / name).update(table(version, "update"))
    assert_scores(updated, table(version, "scores_after_update"), name)


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_a_model_saved_again_in_todays_format_loses_nothing(stored, version, name, tmp_path):
    load_model(stored[version] / name).save(tmp_path / "again")
    again = load_model(tmp_path / "again")
    assert_scores(again, table(version, "scores"), name)
    again.update(table(version, "update")).save(tmp_path / "updated")
    assert_scores(load_model(tmp_path / "updated"), table(version, "scores_after_update"), name)


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_a_model_can_be_deployed_updated_and_restored(stored, version, name, tmp_path):
    live, rows = tmp_path / "live", HERE / f"format_{version}/update.csv"
    leafclick("deploy", stored[version] / name, live)
    leafclick("update", live, rows)
    assert_scores(load_model(live), table(version, "scores_after_update"), name)
    leafclick("update", live, "--undo")
    assert_scores(load_model(live), table(version, "scores"), name)
    leafclick("update", live, rows)
    leafclick("deploy", stored[version] / name, live)
    leafclick("deploy", "--rollback", live)
    assert_scores(load_model(live), table(version, "scores_after_update"), name)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_folder_that_the_live_trainer_published_in_is_a_deployment(stored, version, tmp_path):
    shutil.copytree(stored[version] / "live_bopr", tmp_path / "v000007")
    (tmp_path / "latest").symlink_to("v000007")
    leafclick("update", tmp_path, HERE / f"format_{version}/update.csv")
    assert_scores(load_model(tmp_path), table(version, "scores_after_update"), "live_bopr")
    leafclick("update", tmp_path, "--undo")
    assert_scores(load_model(tmp_path), table(version, "scores"), "live_bopr")


@pytest.mark.parametrize("file", LEARNERS)
def test_an_online_learner_goes_on_learning_as_it_did(file):
    state = HERE / file
    rows = pd.read_csv(state.with_name("rows.csv"))
    inputs = rows[["a", "b", "c"]].to_numpy()
    if state.stem.endswith("one_hot"):
        inputs = OneHotEncoder().fit_transform(inputs)
    kind = BayesianProbit if state.stem.startswith("bopr") else OnlineLogistic
    learner = kind.load(state).partial_fit(inputs, rows["click"])
    np.testing.assert_allclose(learner.progressive_proba_, rows[state.stem], rtol=1e-9)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_tracking_store_keeps_its_runs_and_its_registered_model(stored, version):
    from mlflow.artifacts import download_artifacts

    from leafclick.tracking.store import open_store

    project = stored[version]
    with open_store(project) as store:
        runs = {run.info.run_name: run for run in store.client.search_runs([store.experiment])}
        model = download_artifacts("models:/leafclick/1", dst_path=project / "registered")
    assert len(runs) == TRACKED_RUNS[version]
    assert runs["best"].data.metrics["ne"] == pytest.approx(
        read(project / "reports/metrics.json")["models"]["best"]["ne"]
    )
    assert_scores(load_model(Path(model, "artifacts/model")), table(version, "scores"), "best")


@pytest.fixture(scope="module")
def address(redis_installed):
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
@pytest.mark.parametrize("version", VERSIONS)
def test_a_live_loop_continues_from_its_checkpoints(
    stored, address, version, learner, monkeypatch, request
):
    handler = signal.getsignal(signal.SIGTERM)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, handler))
    folder = stored[version]
    monkeypatch.chdir(shutil.copytree(folder / ".mlflow", folder / f"{learner}/.mlflow").parent)
    restore_keys(address, read(folder / f"{learner}.json"))

    if version > 1:  # the first loop's streams are complete
        events = folder / "impressions.csv", folder / "clicks.csv"
        leafclick("stream", "replay", *events, "--redis", address)
    counts = leafclick("stream", "joiner", "--redis", address)
    expected = (folder / "joiner.txt").read_text().splitlines()
    assert {tuple(line.split()) for line in expected} <= {
        tuple(line.split()) for line in counts.splitlines()
    }
    options = ["--learner", learner, "--no-coverage-correction", "--redis", address]
    leafclick("stream", "trainer", folder / "hybrid", "-o", "published", *options)
    assert_scores(load_model("published/latest"), table(version, "scores"), f"live_{learner}")
