"""MLflow's two servers, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import time
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from projects import free_port, read

from leafclick import load_model


@contextlib.contextmanager
def server(folder, port, *command, env=None):
    options = {"cwd": folder, "env": os.environ | (env or {}), "start_new_session": True}
    with subprocess.Popen(
        [*command, "--port", str(port)], stdout=subprocess.PIPE, **options
    ) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None
                with contextlib.suppress(OSError):
                    urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.1)
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def post(url, body):
    with urlopen(
        Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    ) as reply:
        return json.load(reply)


def test_the_served_model_answers_as_load_model_and_the_pipeline_do(project):
    start, port = read(project / "reports/split.json")["test_start"], free_port()
    typed = pd.read_parquet(project / "artifacts/log/log.parquet")[start : start + 40]
    text = typed.drop(columns=["@label", "@time"])
    text["time"] = pd.to_datetime(typed["@time"], unit="us", utc=True).astype(str)
    numbers = text.astype({"user_id": int, "ad_id": int, "position": int})
    gaps = numbers.astype(object).mask(
        np.eye(*numbers.shape, dtype=bool) & (numbers.columns != "time")
    )
    model = load_model(project / "artifacts/model")
    command = ["mlflow", "models", "serve", "-m", "models:/leafclick/1", "--env-manager", "local"]
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{project}/.mlflow/mlflow.db"}
    with server(project, port, *command, env=store):
        for rows in (gaps, text, numbers):
            body = {"dataframe_split": json.loads(rows.to_json(orient="split", index=False))}
            served = post(f"http://127.0.0.1:{port}/invocations", body)["predictions"]
            np.testing.assert_allclose(served, model.predict_proba(rows)[:, 1], atol=1e-9)
    pipeline = pd.read_parquet(project / "artifacts/predictions.parquet")["best"]
    np.testing.assert_allclose(served[0], pipeline[0], atol=1e-9)


def test_ui_prints_the_link_to_the_runs_that_it_serves(copy):
    port = free_port()
    with server(copy, port, "leafclick", "ui") as process:
        link = process.stdout.readline().decode().strip()
        found = post(
            f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search", {"experiment_ids": ["1"]}
        )
    assert link == f"http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning"
    assert "hybrid" in [run["info"]["run_name"] for run in found["runs"]]
