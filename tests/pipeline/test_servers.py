"""MLflow's two servers, on loopback."""

import json
import os
import signal
import subprocess
import sys
import warnings
from urllib.error import HTTPError
from urllib.parse import parse_qs
from urllib.request import Request, urlopen

import mlflow
import numpy as np
import pandas as pd
import pytest
from projects import ROOT, configure, edit, free_port, read, run, run_stages, run_until, server

from leafclick import load_model
from leafclick.records import Run
from leafclick.schema import InputError
from leafclick.tracking.publish import start_run
from leafclick.tracking.registry import Registration, address, register
from leafclick.tracking.store import open_store

SAVED = ROOT / "tests/release/format_1"  # its `region` is in a side table


def post(url, body):
    kind = "text/csv" if isinstance(body, str) else "application/json"
    text = body if isinstance(body, str) else json.dumps(body)
    with urlopen(Request(url, text.encode(), {"Content-Type": kind})) as reply:
        return json.load(reply)


def requests():
    """Rows in each way that `load_model` takes them."""
    numbers = pd.read_csv(SAVED / "rows.csv")
    gaps = np.eye(*numbers.shape, dtype=bool) & (numbers.columns != "time")
    yield numbers
    yield numbers.assign(region=2)
    yield numbers.rename(columns=str.upper)
    yield numbers.astype(object).mask(gaps, None)
    yield numbers.astype(str).assign(ad_id=numbers["ad_id"].map("{:05}".format))


@pytest.mark.slow
def test_every_request_scores_the_same_when_served(tmp_path):
    model, port = load_model(SAVED / "model"), free_port()
    with open_store(tmp_path) as store:
        run_id = start_run(store, Run(name="served"))
        version = register(store, Registration("served", SAVED / "model", ""), run_id)
    command = ["mlflow", "models", "serve", "-m", address(version), "--env-manager", "local"]
    url, scores = f"http://127.0.0.1:{port}/invocations", set()
    with server(tmp_path, port, *command, env={"MLFLOW_TRACKING_URI": store.uri}):
        for rows in requests():
            expected, records = model.predict_proba(rows)[:, 1], rows.to_dict("records")
            scores.add(expected.tobytes())
            for body in (
                {"dataframe_split": rows.to_dict("split", index=False)},
                {"dataframe_records": records},
                {"instances": records},
                {"inputs": rows.to_dict("list")},
                rows.to_csv(index=False),
            ):
                np.testing.assert_allclose(post(url, body)["predictions"], expected, atol=1e-9)
        with pytest.raises(HTTPError) as refusal:
            post(url, rows.drop(columns="bid").to_csv(index=False))
        assert refusal.value.code == 400 and "'bid'" in json.load(refusal.value)["message"]
        header, first, second, *_ = rows.to_csv(index=False).splitlines()
        for ragged in ([first + ",9", second], [first, second + ",9"], [first.rpartition(",")[0]]):
            with pytest.raises(HTTPError) as refusal:
                post(url, "\n".join([header, *ragged]))
            assert refusal.value.code == 400
    rows.to_csv(tmp_path / "rows.csv", index=False)  # its ids are like 00108
    command = [
        "mlflow",
        "models",
        "predict",
        *command[3:],
        "-t",
        "csv",
        "-i",
        "rows.csv",
        "-o",
        "p",
    ]
    run(tmp_path, *command, env={"MLFLOW_TRACKING_URI": store.uri})
    np.testing.assert_allclose(read(tmp_path / "p")["predictions"], expected, atol=1e-9)
    assert len(scores) >= 4  # a row's own side columns, gaps and leading zeros all matter


@pytest.mark.slow
def test_a_registry_on_a_separate_server_is_refused_before_any_training(tmp_path, monkeypatch):
    folder, port = configure(tmp_path / "project"), free_port()
    store = f"sqlite:///{tmp_path}/server.db"
    command = ["mlflow", "server", "--workers", "1", "--backend-store-uri", store]
    with server(tmp_path, port, *command, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{port}")
        with pytest.raises(InputError, match="does not hold this project's runs"):
            run_stages(folder, "check")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://localhost:{port}")  # by another name
        run_stages(folder, "check")


def test_the_registered_model_takes_slates_without_a_position(copy, tmp_path):
    quick = {"dataset": "simulated_news", "best.recipes": ["averaged"], "trees.max_trees": 10}
    quick |= {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.01]}
    edit(configure(tmp_path, quick) / "conf/datasets/simulated_news.yaml", {"simulate.rows": 3000})
    folder = run_until(tmp_path, "package") / "artifacts/model"
    with open_store(copy) as store:
        version = register(store, Registration("news", folder, ""), start_run(store, Run(name="n")))
    served, model = mlflow.pyfunc.load_model(address(version)), load_model(folder)
    rows = pd.DataFrame(read(tmp_path / "artifacts/log/example.json")).drop(columns="position")
    rows[model.dataset.time.column] = str(model.as_of)
    together, apart = (rows.assign(slate_id=ids) for ids in ("a", list("abc")))
    for request in (together, apart):
        np.testing.assert_allclose(served.predict(request), model.predict_proba(request)[:, 1])
    assert (served.predict(together) != served.predict(apart)).all()


KILLED_IN_PUBLICATION = """
import os
from leafclick import stages
from leafclick.tracking.publish import start_run
from leafclick.tracking import publish

def start_and_die(store, run, tags):
    run_id = start_run(store, run, tags)
    return os.kill(os.getpid(), 9) if "mlflow.parentRunId" in tags else run_id

publish.start_run = start_and_die
stages.run("track")
"""


def test_ui_prints_no_link_before_the_server_answers(copy):
    command = ["leafclick", "ui", "--port", str(port := free_port())]
    with subprocess.Popen(command, cwd=copy, stdout=subprocess.PIPE, start_new_session=True) as ui:
        try:
            assert ui.stdout.readline().startswith(b"http://127.0.0.1")
            urlopen(f"http://127.0.0.1:{port}/health").close()
        finally:
            os.killpg(ui.pid, signal.SIGKILL)


def test_ui_links_to_the_models_and_as_a_server_survives_a_killed_publication(copy, monkeypatch):
    base = f"http://127.0.0.1:{(port := free_port())}"
    with server(copy, port, "leafclick", "ui") as process:
        link = process.stdout.readline().decode().strip()
        assert link.startswith(f"{base}/#/experiments/1/runs?workflowType=machine_learning&")
        client, key = mlflow.MlflowClient(base), parse_qs(link)["viewStateShareKey"][0]
        view = json.loads(client.get_experiment("1").tags[f"mlflow.sharedViewState.{key}"])
        shown = client.search_runs(["1"], json.loads(view["state"])["searchFilter"])
        models = read(copy / "reports/metrics.json")["models"]
        assert {run.info.run_name for run in shown} == set(models)

        monkeypatch.setenv("MLFLOW_TRACKING_URI", base)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "the team's")
        edit(copy / "params.yaml", {"tracking.model_name": "ads"})
        subprocess.run([sys.executable, "-c", KILLED_IN_PUBLICATION], cwd=copy)
        team = client.get_experiment_by_name("the team's").experiment_id
        assert [run.info.status for run in client.search_runs([team])] == ["RUNNING"] * 2
        run_stages(copy, "track")
        runs = client.search_runs([team])
        assert {run.info.status for run in runs} == {"FINISHED"}
        assert len(runs) == len(client.search_runs(["1"]))
        rows = pd.DataFrame(read(copy / "artifacts/log/example.json"))
        with warnings.catch_warnings(action="ignore"):  # the rows are older than the model
            served = mlflow.pyfunc.load_model("models:/ads/1").predict(rows)
            expected = load_model(copy / "artifacts/model").predict_proba(rows)[:, 1]
        np.testing.assert_allclose(served, expected)
