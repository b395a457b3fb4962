import logging
import os
import shutil
import sysconfig

import pytest
from filelock import FileLock
from hypothesis import settings
from projects import ROOT, commit, configure, run

settings.register_profile("leafclick", derandomize=True, deadline=None, database=None)
settings.load_profile("leafclick")

if real_logs := os.environ.get("LEAFCLICK_DATA"):  # for the one test that reads a real log
    os.environ["LEAFCLICK_TEST_DATA"] = os.path.realpath(real_logs)
MLFLOW = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_NAME")
for name in ("DVC_ROOT", "DVC_STAGE", "LEAFCLICK_DATA", *MLFLOW):
    os.environ.pop(name, None)
os.environ |= {
    "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "OMP_WAIT_POLICY": "passive",
    "OPENBLAS_NUM_THREADS": "1",
    **{f"GIT_{who}_NAME": "leafclick" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "leafclick@localhost" for who in ("AUTHOR", "COMMITTER")},
}


@pytest.fixture(autouse=True)
def _logger_as_found(monkeypatch):
    """A command that runs in this process may set up its own logging, which `caplog` cannot see."""
    for name, value in (("propagate", True), ("handlers", [])):
        monkeypatch.setattr(logging.getLogger("leafclick"), name, value)


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A small checkout after `dvc repro`. All test processes share it, so treat it as read-only."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    folder, ready = shared / "project", shared / "project.ready"
    with FileLock(shared / "project.lock"):
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(ROOT / "src", configure(folder) / "src")
            run(folder, "git", "init", "--quiet")
            run(folder, "dvc", "init", "--quiet")
            shutil.copy(ROOT / ".dvc/config", folder / ".dvc")
            commit(folder)
            (shared / "project.log").write_text(run(folder, "dvc", "repro").stderr)
            commit(folder)
            ready.touch()
    return folder


@pytest.fixture(scope="session")
def redis_installed():
    pytest.importorskip("redis", reason="the extra leafclick[stream] is not installed")
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not on PATH; `apt-get install redis-server` adds it")


@pytest.fixture
def copy(project, tmp_path):
    """The project in a new place, free to change."""
    return shutil.copytree(project, tmp_path / "a moved project", symlinks=True)
