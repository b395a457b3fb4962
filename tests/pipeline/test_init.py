"""From a user's file to a report, with leafclick installed from a wheel."""

import csv
import os
import sysconfig

import numpy as np
import pandas as pd
import pytest
from projects import ROOT, SMALL, edit, repro, run

AWKWARD = ['a"b; drop table x', "<script>", "=1+1", "größe | ${x}"]


@pytest.fixture
def installed(tmp_path):
    """An environment that holds the wheel, and borrows only its dependencies from ours."""
    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    run(tmp_path, "python", "-m", "venv", "--without-pip", "env")
    run(tmp_path, "uv", "pip", "install", "--offline", "--no-deps", "--python", "env", wheel)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return tmp_path / "env/bin", packages / "leafclick"


def awkward_log(path, rows=6000):
    rng = np.random.default_rng(0)
    values = [rng.choice(["</td><b>", "=2+2", "x|y"], rows) for _ in range(2)]
    values += [rng.normal(size=rows).round(3) for _ in range(2)]
    score = (values[0] == "=2+2") + 1.0 * (values[1] == "</td><b>") + values[2] + values[3] - 2
    log = pd.DataFrame(dict(zip(AWKWARD, values, strict=True)))
    log["Click"] = (rng.logistic(size=rows) < score).astype(int)
    log["Time"] = pd.date_range("2026-01-01", periods=rows, freq="2min")
    log.to_csv(path, sep=";", index=False, encoding="utf-8-sig")


@pytest.mark.slow
def test_a_wheel_takes_an_awkward_file_to_a_report_and_reruns_on_upgrade(installed, tmp_path):
    scripts, package = installed
    awkward_log(tmp_path / "it's a log.csv")
    run(tmp_path, scripts / "leafclick", "init", "my study", "--data", "it's a log.csv")
    study = tmp_path / "my study"
    assert run(study, "git", "status", "--porcelain").stdout == ""
    edit(study / "params.yaml", SMALL | {"study.names": ["importance"]})

    # No environment is active: DVC is reachable, and leafclick is not on PATH.
    (tmp_path / "only").mkdir()
    (tmp_path / "only/dvc").symlink_to(sysconfig.get_path("scripts") + "/dvc")
    inactive = {"PATH": f"{tmp_path / 'only'}{os.pathsep}{os.defpath}"}
    assert "report" in repro(study, env=inactive)

    page, text = ((study / "reports" / name).read_text() for name in ("index.html", "README.md"))
    assert "&lt;script&gt;" in page and "=1+1" in page
    assert "<script" not in page + text and "<b>" not in page + text
    for table in study.glob("reports/**/*.csv"):
        assert not any(
            cell.startswith("=")
            for row in csv.reader(table.read_text().splitlines())
            for cell in row
        )

    assert repro(study, "split", env=inactive) == set()
    with (package / "logs/datasets/split.py").open("a") as module:
        module.write("# a later release\n")
    assert repro(study, "split", env=inactive) == {"split"}


def test_init_never_overwrites_and_leaves_nothing_after_bad_input(tmp_path):
    (tmp_path / "log.csv").write_text("click,site\n0,a\n0,b\n")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("keep")
    for folder, message in (("mine", "is not empty"), ("new", "log.csv")):
        done = run(tmp_path, "leafclick", "init", folder, "--data", "log.csv", check=False)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["log.csv", "mine", "notes"]


def test_init_keeps_the_empty_folder_that_the_shell_stands_in(tmp_path):
    run(tmp_path, "leafclick", "simulate", "log", "--rows", "2000")
    (here := tmp_path / "study").mkdir()
    done = run(here, "sh", "-c", "leafclick init . --data ../log/log.parquet && ls && git status")
    assert "dvc.yaml" in done.stdout and "nothing to commit" in done.stdout


def test_simulate_replaces_its_own_files_and_no_others(tmp_path):
    for _ in range(2):
        run(tmp_path, "leafclick", "simulate", "own", "--rows", "100")
    (tmp_path / "clicks.jsonl").write_text("mine")
    done = run(tmp_path, "leafclick", "simulate", ".", "--rows", "100", check=False)
    assert "clicks.jsonl exists" in done.stderr
    assert (tmp_path / "clicks.jsonl").read_text() == "mine"
