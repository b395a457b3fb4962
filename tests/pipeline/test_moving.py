"""A project on another machine, or in another folder."""

import contextlib
import shutil

import pytest
from projects import commit, leafclick, run

from leafclick.logs.datasets.dataset import load_dataset
from leafclick.logs.datasets.files import log_files
from leafclick.schema import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("moving") / "home"
    leafclick("simulate", home / "logs [1]", "--rows", 2000)
    leafclick("init", home / "study", "--data", home / "logs [1]/log.parquet")
    return home


def test_the_log_is_found_wherever_the_project_goes(home, tmp_path, monkeypatch):
    def found(project):
        with contextlib.chdir(project):
            return log_files(load_dataset("log"))[0].parent

    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path / "mounted"))
    assert run(home / "study", "git", "grep", "-F", home, check=False).stdout == ""
    assert found(shutil.copytree(home / "study", tmp_path / "alone")) == home / "logs [1]"
    assert found(shutil.copytree(home, tmp_path / "both") / "study") == tmp_path / "both/logs [1]"
    run(tmp_path, "git", "clone", "--quiet", home / "study", "clone")
    with pytest.raises(InputError, match="LEAFCLICK_DATA"):
        found(tmp_path / "clone")
    mounted = shutil.copytree(home / "logs [1]", tmp_path / "mounted")
    assert found(tmp_path / "clone") == mounted


def test_results_travel_through_a_dvc_remote(home, tmp_path):
    study = shutil.copytree(home, tmp_path / "first") / "study"
    run(study, "dvc", "remote", "add", "--default", "storage", tmp_path / "remote")
    run(study, "dvc", "repro", "ingest")
    commit(study)
    run(study, "dvc", "push", "ingest")
    run(tmp_path, "git", "clone", "--quiet", study, "second")
    run(tmp_path / "second", "dvc", "pull", "ingest")
    assert (tmp_path / "second/artifacts/log/log.parquet").is_file()
    data = {"LEAFCLICK_DATA": str(home / "logs [1]")}
    output = run(tmp_path / "second", "dvc", "repro", "ingest", env=data).stdout
    assert "Running stage 'ingest'" not in output
