"""The pipeline under real DVC and MLflow."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import grimp
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient
from projects import ROOT, contents, edit, read, repro, run, run_stages

from leafclick.stages.progress import STEPS
from leafclick.stages.sources import PACKAGE, source_files

STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


def tracked(folder):
    """The client, and each finished parent run with the names of its children."""
    uri = f"sqlite:///{folder}/.mlflow/mlflow.db"
    client = MlflowClient(uri, uri)
    runs = client.search_runs([client.get_experiment_by_name("leafclick").experiment_id])
    assert {run.info.status for run in runs} == {"FINISHED"}
    parent_of = {run: run.data.tags.get("mlflow.parentRunId") for run in runs}
    return client, [
        (parent, Counter(run.info.run_name for run in runs if parent_of[run] == parent.info.run_id))
        for parent in runs
        if parent_of[parent] is None
    ]


@pytest.mark.parametrize("stage", [name for name in STAGES if name not in ("check", "track")])
def test_a_stage_depends_on_all_the_code_it_imports(stage):
    graph = grimp.build_graph("leafclick", cache_dir=None)
    roots = {f"leafclick.stages.{stage}"}
    roots |= graph.find_children("leafclick.studies.protocols") if stage == "study" else set()
    assert f"artifacts/inputs/code/{stage}.json" in STAGES[stage]["deps"]
    found = {path.relative_to(PACKAGE.parent) for path in source_files(stage)}
    for module in roots.union(*map(graph.find_upstream_modules, roots)):
        path = Path(*module.split("."))
        assert (PACKAGE.parent / path).is_dir() or path.with_suffix(".py") in found, module


def test_progress_knows_the_stages_in_their_order():
    assert list(STEPS) == list(STAGES)


def test_the_models_report_is_announced_before_the_studies_and_the_steps_count_up(project):
    said = (project.parent / "project.log").read_text()
    steps = [int(step) for step in re.findall(r"^Step (\d+) of", said, re.MULTILINE)]
    assert steps == list(range(2, steps[-1] + 1)) and f"Step {steps[-1]} of {steps[-1]}," in said
    assert said.index("Open reports/models.html") < said.index("the studies share")
    page, ne = (
        (project / "reports/models.html").read_text(),
        read(project / "reports/metrics.json")["models"]["best"]["ne"],
    )
    assert f"{ne:.4f}" in page and "artifacts/model" in page and "hybrid_beats" not in page


def test_mlflow_holds_every_model_with_its_provenance(project):
    client, [(parent, children)] = tracked(project)
    metrics = read(project / "reports/metrics.json")["models"]
    assert {*metrics, "lr_bins", "hybrid / model / structure"} <= set(children)
    assert set(children.values()) == {1}
    assert parent.data.metrics["best.ne"] == metrics["best"]["ne"]
    assert parent.data.params["trees.max_leaves"] == "12"
    assert parent.data.tags["mlflow.source.git.commit"] in run(project, "git", "log").stdout
    assert parent.inputs.dataset_inputs[0].dataset.name == "simulated"
    assert "figures" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    [trees] = client.search_runs([parent.info.experiment_id], "run_name = 'trees'")
    assert trees.data.metrics["ne"] == metrics["trees"]["ne"]
    assert len(client.get_metric_history(trees.info.run_id, "validation_log_loss_by_round")) > 10


def test_each_change_reruns_only_what_it_should(copy):
    assert repro(copy) == set()
    client, [(parent, _)] = tracked(copy)
    assert "a%20moved%20project" in parent.info.artifact_uri

    with (copy / "src/leafclick/report/README.md.j2").open("a") as template:
        template.write("A closing line.\n")
    assert repro(copy) == {"first_report", "report"}
    assert (copy / "reports/README.md").read_text().endswith("A closing line.\n")

    edit(copy / "params.yaml", {"linear.c": [0.003]})
    ran = repro(copy, "evaluate")
    assert ran == {"train_lr", "train_best", "refit", "folds", "evaluate"}
    assert "best.ne" in run(copy, "dvc", "metrics", "diff").stdout
    run(copy, "dvc", "plots", "show")
    assert "Reliability" in (copy / "dvc_plots/index.html").read_text()

    edit(copy / "conf/datasets/simulated.yaml", {"lag": "1h"})
    assert repro(copy, "features") == {"ingest", "split", "features"}
    assert len(client.search_model_versions()) == 1


def test_a_changed_raw_file_is_ingested_again(copy, tmp_path):
    rows = pd.DataFrame({"click": [0, 1] * 50, "site": list("abcd") * 25})
    rows.to_csv(tmp_path / "raw.csv", index=False)
    declared = {"files": ["raw.csv"], "label": "click", "columns": {"site": "categorical"}}
    (copy / "conf/datasets/simulated.yaml").write_text(yaml.safe_dump(declared))
    data = {"LEAFCLICK_DATA": ".."}
    assert repro(copy, "ingest", env=data) == {"ingest"}
    os.utime(tmp_path / "raw.csv", (0, 0))
    assert repro(copy, "ingest", env=data) == set()
    rows[::-1].to_csv(tmp_path / "raw.csv", index=False)
    assert repro(copy, "ingest", env=data) == {"ingest"}
    assert str(tmp_path) not in (copy / "dvc.lock").read_text()


@pytest.mark.slow
def test_a_killed_run_on_other_cores_in_a_fresh_clone_gives_the_same_bytes(project, tmp_path):
    clone = tmp_path / "clone"
    run(tmp_path, "git", "clone", "--quiet", project, clone)
    shutil.copytree(project / "src", clone / "src", dirs_exist_ok=True)  # with compiled kernels
    edit(clone / "params.yaml", {"compute.cores": 3, "compute.memory": "500MB"})
    with subprocess.Popen([shutil.which("dvc"), "repro"], cwd=clone, start_new_session=True) as dvc:
        while dvc.poll() is None and not list(clone.glob("artifacts/.partial-*/new/features")):
            time.sleep(0.005)
        os.killpg(dvc.pid, signal.SIGKILL)
    assert dvc.returncode == -signal.SIGKILL
    repro(clone, "--force", env={"PYTHONHASHSEED": "123"})
    assert contents(clone / "reports") == contents(project / "reports")
    assert (clone / "dvc.lock").read_text() == (project / "dvc.lock").read_text()
    [(_, children)] = tracked(clone)[1]
    assert children == tracked(project)[1][0][1]


def test_results_restored_from_the_cache_reach_a_new_store(project, copy):
    shutil.rmtree(copy / "artifacts")
    shutil.rmtree(copy / ".mlflow")
    run(copy, "dvc", "checkout")
    assert repro(copy) == set()
    [(_, children)] = tracked(copy)[1]
    assert children == tracked(project)[1][0][1]


def test_a_half_published_run_or_a_deleted_experiment_is_published_again(copy):
    client, [(parent, children)] = tracked(copy)
    for harm in (
        lambda: client.update_run(parent.info.run_id, status="RUNNING"),
        lambda: client.delete_experiment(parent.info.experiment_id),
    ):
        harm()
        run_stages(copy, "track")
        [(again, its_children)] = tracked(copy)[1]
        assert again.info.run_id != parent.info.run_id and its_children == children


def test_queued_experiments_side_by_side_each_run_their_own_code_once(copy):
    template = copy / "src/leafclick/report/README.md.j2"
    for name in ("first", "second"):
        template.write_text(name)
        run(copy, "dvc", "exp", "run", "--queue", "--name", name)
    run(copy, "dvc", "exp", "run", "--run-all", "--jobs", "2")
    parents = tracked(copy)[1]
    assert sorted(p.info.run_name for p, _ in parents) == ["first", "second", "simulated, seed 0"]
    assert parents[0][1] == parents[1][1] == parents[2][1]
    ref = run(copy, "git", "for-each-ref", "--format=%(refname)", "refs/exps/*/*/first").stdout
    assert run(copy, "git", "show", f"{ref.strip()}:reports/README.md").stdout == "first"
