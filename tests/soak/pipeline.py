"""`dvc repro`: killed, run twice at once, and short of disk."""

import re
import shutil
import time
from collections import Counter
from functools import cache

from mlflow import MlflowClient
from projects import ROOT, configure, run

from leafclick import load_model
from soak.processes import Process, assert_named_failure, assert_same_files, drafts

KILLS_A_RUN = 22


def new_project(folder):
    configure(folder, {"normalizations": ["standard"], "trees.max_trees": 15}, rows=10_000)
    run(folder, "git", "init", "--quiet")
    run(folder, "dvc", "init", "--quiet")
    shutil.copy(ROOT / ".dvc/config", folder / ".dvc")
    return folder


def repro(project, log="repro"):
    return Process(project, project.with_name(f"{project.name}.{log}.log"), "dvc", "repro")


def started(process):
    return re.findall(r"Running stage '(.+)'", process.said)


@cache
def undisturbed(root):
    """A finished project, and the seconds that each of its stages took."""
    project, seconds = new_project(root / "undisturbed"), Counter()
    with repro(project) as dvc:

        def tick():
            seconds.update(dict.fromkeys(started(dvc)[-1:], 0.1))

        dvc.until(tick, pause=0.1)
        dvc.succeed()
    return project, seconds


def soak(folder, kills, rng):
    (reference, seconds), victims = undisturbed(folder.parent), []
    while len(victims) < kills:
        project = new_project(folder / f"project{len(victims)}")
        stages = [stage for stage in seconds if stage != "check"]
        doomed = rng.choices(stages, k=min(KILLS_A_RUN, kills - len(victims)))
        for stage in sorted(doomed, key=stages.index):
            victims += kill_in(project, stages[stages.index(stage) :], seconds, rng)
        with repro(project, "first") as first, repro(project, "second") as second:
            codes = [first.wait(), second.wait()]
            assert all("lock" in dvc.said or not dvc.wait() for dvc in (first, second)), first.said
        with repro(project) as dvc:
            dvc.succeed()
        check(project, reference)
    failed = fill_disk(project, rng)
    check(project, reference)
    return (
        f"{len(victims)} kills in {dict(Counter(victims))}; two runs at once ended with {codes}; "
        f"no room in {', '.join(failed)}"
    )


def kill_in(project, stages, seconds, rng):
    """Kill the first of `stages` that runs: at any moment, or as soon as it begins a write."""
    share, on_write, artifacts = rng.random(), rng.random() < 0.5, project / "artifacts"
    with repro(project) as dvc:
        assert dvc.until(lambda: set(started(dvc)) & set(stages)), dvc.said[-3000:]
        old, end = drafts(artifacts), time.monotonic() + share * seconds[started(dvc)[-1]]
        dvc.until(
            lambda: time.monotonic() > end or (on_write and drafts(artifacts) - old), 900, 0.002
        )
        if not dvc.kill():
            dvc.succeed()
            return []
    for manifest in artifacts.glob("[!.]*/model.json"):
        load_model(manifest.parent)
    print("  killed", started(dvc)[-1], flush=True)
    return started(dvc)[-1:]


def fill_disk(project, rng):
    """Run stages again with too little room. Their earlier outputs must stay as they are."""
    stages = ["ingest", "features", "train_gbdt", "encode_leaves", "evaluate", "package", "report"]
    for stage in stages:
        (log := project.with_name("full.log")).write_text("")  # it is under the limit too
        command = "sh", "stage.sh", stage
        with Process(project, log, *command, file_size=rng.randrange(6_000, 12_000)) as process:
            assert_named_failure(process)
    return stages


def check(project, reference):
    for name in ("reports", "artifacts"):
        assert_same_files(project / name, reference / name)
    assert not list(project.rglob(".partial-*/new"))
    assert tracked(project) == tracked(reference), f"{tracked(project)}\n{tracked(reference)}"


def tracked(project):
    client = MlflowClient(uri := f"sqlite:///{project}/.mlflow/mlflow.db", uri)
    experiment = client.get_experiment_by_name("leafclick").experiment_id
    runs = sorted((r.info.run_name, r.info.status) for r in client.search_runs([experiment]))
    models = [str(model.status) for model in client.search_logged_models([experiment])]
    return runs, models, len(client.search_model_versions())
