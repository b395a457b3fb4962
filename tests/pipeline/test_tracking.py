"""What `track` leaves in MLflow, in the project's own store."""

import json
import os
import re
import signal
import subprocess
import sys

import mlflow
import pytest
import yaml
from projects import edit, leafclick, read, run, run_stages, unpack_release

from leafclick.records import Run
from leafclick.tracking import tags
from leafclick.tracking.cleanup import clear_abandoned
from leafclick.tracking.publish import start_run
from leafclick.tracking.store import open_store
from leafclick.tracking.study_runs import study_runs
from leafclick.tracking.views import links, save_views

PIPELINES = "tags.kind = 'pipeline'"


def opened(folder):
    with open_store(folder) as store:
        return store


def view(store, name):
    saved = store.client.get_experiment(store.experiment).tags
    return json.loads(json.loads(saved[f"mlflow.sharedViewState.leafclick-{name}"])["state"])


def test_a_version_has_only_its_own_metrics_and_says_what_they_measure(project):
    store, best = opened(project), read(project / "reports/metrics.json")["models"]["best"]
    [version] = store.client.search_model_versions()
    logged = store.client.get_logged_model(version.source.removeprefix("models:/"))
    own = {metric.key: metric.value for metric in logged.metrics}
    assert own.keys() - best.keys() <= {"validation_log_loss"} and best.items() <= own.items()
    for words in ("`simulated`: 20,000 simulated rows, 2024-03-04 to", "backtest", "recipe="):
        assert words in version.description


def test_a_model_run_and_a_version_say_which_seed_and_pipeline_made_them(project):
    store = opened(project)
    [version] = store.client.search_model_versions()
    assert {"seed": "0", "pipeline": "simulated, seed 0"}.items() <= version.tags.items()
    assert version.description.startswith("From the pipeline `simulated, seed 0`, with seed 0.")
    for model in store.runs("tags.kind = 'model'"):
        assert (model.data.params["seed"], model.data.tags["pipeline"]) == (
            "0",
            "simulated, seed 0",
        )
    assert {"params.`seed`", "tags.`pipeline`"} <= set(view(store, "models")["selectedColumns"])


def test_the_first_chart_shows_each_models_difference_from_best(project):
    store, models = opened(project), read(project / "reports/metrics.json")["models"]
    models_view = view(store, "models")
    charted = models_view["compareRunCharts"][0]["metricKey"]
    bars = {
        r.info.run_name: r.data.metrics[charted] for r in store.runs(models_view["searchFilter"])
    }
    gains = {name: 100 * (1 - models["best"]["ne"] / model["ne"]) for name, model in models.items()}
    assert bars == pytest.approx(gains, abs=1e-6)


def test_a_study_that_did_not_run_has_no_view_and_no_link(tmp_path):
    store = opened(tmp_path)
    full, bare = (start_run(store, Run(name=name)) for name in ("full", "bare"))
    curve = Run(name="curve", params={"study": "tree_count"}, tags={tags.KIND: "curve"})
    curve_id = start_run(store, curve, {tags.PARENT: full})
    save_views(store, full)
    assert list(links(store, "")) == ["trees", "all runs"]
    store.client.delete_run(curve_id)  # a view with nothing to show, as earlier releases saved
    assert list(links(store, "")) == ["all runs"]
    save_views(store, bare)
    assert not any("trees" in tag for tag in store.client.get_experiment(store.experiment).tags)


def test_the_main_models_come_first_and_the_parent_sums_them_up(project):
    store, models = opened(project), read(project / "reports/metrics.json")["models"]
    newest = [run.info.run_name for run in store.runs("")][: len(models)]
    assert newest[0] == "best" and set(newest) == set(models)
    assert {run.info.run_name for run in store.runs("tags.kind = 'model'")} == set(models)
    [parent] = store.runs(PIPELINES)
    assert parent.data.metrics["ne"] == models["best"]["ne"]
    assert f"NE {models['best']['ne']:.4f}" in parent.data.tags[tags.DESCRIPTION]
    assert parent.data.tags["verdict.hybrid_beats_lr"] and parent.data.tags["verdicts"]
    assert parent.data.tags["mlflow.source.name"] == "dvc repro"
    assert parent.data.params["data.lag"] == "10m"
    assert '"bid"' in parent.inputs.dataset_inputs[0].dataset.schema
    listed = [store.client.list_artifacts(parent.info.run_id, f) for f in ("studies", "figures")]
    assert {"studies/structure.csv", "figures/structure"} <= {f.path for fs in listed for f in fs}
    assert "figures/columns.svg" in {f.path for f in listed[1]}
    assert "columns.csv" in {f.path for f in store.client.list_artifacts(parent.info.run_id)}
    assert "The columns that matter most: `" in parent.data.tags[tags.DESCRIPTION]


def test_a_rerun_is_named_for_what_differs_and_registers_once_where_it_is_told(copy, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{copy}/registry.db")
    (copy / "registry.db").write_bytes((copy / ".mlflow/mlflow.db").read_bytes())
    edit(copy / "params.yaml", {"tracking.model_name": "ads"})
    edit(copy / "conf/datasets/simulated.yaml", {"lag": "1h"})
    run_stages(copy, "check", "track", "track")
    store = opened(copy)
    rerun, first = store.runs(PIPELINES)
    assert [r.info.run_name for r in (first, rerun)] == [
        "simulated, seed 0",
        "lag=1h, simulated, seed 0",
    ]
    assert rerun.data.tags["changed"] == "data.lag=1h"
    assert "uncommitted" in rerun.data.tags["mlflow.source.name"]
    assert rerun.data.tags[tags.MODEL] == "models:/ads/1"
    assert len(store.client.search_model_versions("name = 'ads'")) == 1
    assert not mlflow.MlflowClient(store.uri, store.uri).search_model_versions("name = 'ads'")


def test_track_alone_refuses_to_pair_a_model_with_the_metrics_of_another(copy):
    unpack_release("models", copy / "other")
    (copy / "artifacts/model").rename(copy / "before")
    (copy / "other/best").rename(copy / "artifacts/model")
    done = run(copy, "dvc", "repro", "-s", "track", check=False)
    assert done.returncode and "out of date: " in done.stderr and "Traceback" not in done.stderr
    assert len(opened(copy).client.search_model_versions()) == 1


def test_the_store_of_the_release_takes_new_runs_and_versions(copy):
    (copy / ".mlflow").rename(copy / "before")
    unpack_release("store", copy)
    before = {run.info.run_id: run.data.metrics for run in opened(copy).runs("")}
    run_stages(copy, "track")
    store = opened(copy)
    assert before.items() < {run.info.run_id: run.data.metrics for run in store.runs("")}.items()
    [parent] = store.runs(PIPELINES)
    assert parent.data.tags[tags.MODEL] == "models:/leafclick/2"


@pytest.mark.slow
def test_projects_in_folders_of_one_name_register_under_different_names(tmp_path):
    leafclick("simulate", tmp_path / "log", "--rows", 2000)
    names = set()
    for team in "ab":
        leafclick("init", tmp_path / team / "My study", "--data", tmp_path / "log/log.parquet")
        params = yaml.safe_load((tmp_path / team / "My study/params.yaml").read_text())
        names.add(params["tracking"]["model_name"])
    assert len(names) == 2 and all(name.startswith("my-study-") for name in names)


KILLED_IN_MIGRATION = """
import os, pathlib, sqlalchemy
from leafclick.tracking.store import open_store

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if "ADD COLUMN step" in statement:
        os.kill(os.getpid(), 9)

open_store(pathlib.Path.cwd()).__enter__()
"""


@pytest.mark.slow
def test_a_kill_while_the_store_is_created_breaks_no_later_run(tmp_path):
    done = run(tmp_path, sys.executable, "-c", KILLED_IN_MIGRATION, check=False)
    assert done.returncode == -signal.SIGKILL
    assert opened(tmp_path).runs("") == []
    assert not list(tmp_path.glob(".mlflow/.partial-*"))


def test_what_dead_processes_left_is_cleared_and_a_live_trainer_is_not(copy):
    with subprocess.Popen(["true"]) as ended:
        dead = {tags.PROCESS: tags.process().replace(f":{os.getpid()}", f":{ended.pid}")}
    store = opened(copy)
    owners = {"live": {}, "dead": dead, "far": {tags.PROCESS: f"other-host:{ended.pid}"}}
    trainers = {name: start_run(store, Run(name=name), owner) for name, owner in owners.items()}
    half = start_run(store, Run(name="half"), dead | {tags.KEY: "of other settings"})
    start_run(store, Run(name="child"), dead | {tags.PARENT: half})
    store.client.create_logged_model(store.experiment, "pending", tags=dead)
    store.client.create_logged_model(store.experiment, "the users own")
    clear_abandoned(store)
    status = {name: store.client.get_run(id).info.status for name, id in trainers.items()}
    assert status == {"live": "RUNNING", "dead": "KILLED", "far": "RUNNING"}
    assert not {"half", "child"} & {run.info.run_name for run in store.runs("")}
    models = store.client.search_logged_models([store.experiment])
    assert {model.name for model in models} == {"model", "the users own"}


@pytest.mark.parametrize(("subset", "metric"), [(None, "ne"), ("new users", "subset_ne")])
def test_variants_have_a_numeric_setting_and_ne_means_the_whole_test_set(subset, metric):
    values = {"10": 0.9, "100": 0.8}
    cells = {"series": "hybrid", "metric": "ne", "step": "", "low": 0, "high": 1}
    rows = [cells | {"variant": variant, "value": value} for variant, value in values.items()]
    about = {"hybrid": {"setting": "trees.max_trees", "subset": subset}}
    first, _, curves = study_runs({"name": "size", "rows": rows, "series": about})
    assert first.name == "max_trees=10 / hybrid / size"
    assert first.params["trees.max_trees"] == first.params["variant"] == "10"
    assert first.metrics == {metric: 0.9, f"{metric}_low": 0, f"{metric}_high": 1}
    assert curves.curves == {f"{metric}_by_max_trees": [(10, 0.9), (100, 0.8)]}


@pytest.mark.slow
def test_a_handful_of_test_clicks_reaches_the_page_and_mlflow_with_no_intervals(copy):
    edit(
        copy / "conf/datasets/simulated.yaml", {"simulate.rows": 1500, "simulate.click_rate": 0.015}
    )
    run(copy, "dvc", "repro")
    best = read(copy / "reports/metrics.json")["models"]["best"]
    assert best["ne"] > 0 and best["ne_low"] is None and best["calibration_high"] is None
    assert not re.search(r"\bnan\b", (copy / "reports/README.md").read_text())
    latest = opened(copy).runs(PIPELINES)[0].data.metrics
    assert latest["ne"] == best["ne"] and "ne_low" not in latest
