import os
import signal
import subprocess
from contextlib import suppress

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from projects import free_port

from leafclick.records import Run
from leafclick.tracking.live import live_run

pytestmark = pytest.mark.slow


def test_metrics_wait_out_an_mlflow_outage_without_blocking(
    tmp_path, monkeypatch, caplog, wait_until
):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(os, "environ", os.environ | {"MLFLOW_TRACKING_URI": address})
    monkeypatch.setattr("leafclick.tracking.live._MAX_BACKOFF", 0.5)
    command = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{tmp_path}/server.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    client = MlflowClient(address)

    def logged():
        with suppress(MlflowException, ValueError):
            [run] = client.search_runs(["1"])
            return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "ne")]

    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as server:
        try:
            os.killpg(server.pid, signal.SIGSTOP)  # before it listens
            with live_run(tmp_path, Run(name="stream")) as report:
                report(1, {"ne": 0.9})
                wait_until(lambda: "metrics wait for MLflow" in caplog.text)
                os.killpg(server.pid, signal.SIGCONT)
                wait_until(logged, seconds=180)
                os.killpg(server.pid, signal.SIGSTOP)  # now requests hang
                report(2, {"ne": 0.8})
                report(3, {"ne": 0.7})
                os.killpg(server.pid, signal.SIGCONT)
            assert logged() == [(1, 0.9), (2, 0.8), (3, 0.7)]
            assert client.search_runs(["1"])[0].info.status == "FINISHED"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
