"""Publish the results to MLflow, unless the very same results are there already."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from leafclick import config
from leafclick.config import Config
from leafclick.records import Run, read_runs
from leafclick.schema import Frozen, InputError
from leafclick.stages import paths, workspace
from leafclick.storage import code_digest, digest, project_root, read_json
from leafclick.tracking import tags
from leafclick.tracking.cleanup import clear_abandoned
from leafclick.tracking.publish import Publication, publish, published
from leafclick.tracking.registry import Registration, address, register, registered
from leafclick.tracking.results import (
    Results,
    child_runs,
    dataset_entity,
    model_description,
    parent_run,
)
from leafclick.tracking.settings import TrackingConfig
from leafclick.tracking.store import Store, open_store
from leafclick.tracking.study_runs import figure_files
from leafclick.tracking.views import save_views

log = logging.getLogger(__name__)
STAGES = ("train_gbdt", "train_lr", "train_best", "evaluate")


class StudyNames(Frozen, frozen=True, extra="ignore"):
    names: tuple[str, ...]


class Distribution(Frozen, frozen=True, extra="ignore"):
    distributed_fit: bool  # the one key of `compute` that changes results


class Params(Frozen, frozen=True):
    dataset: str
    seed: int
    study: StudyNames
    compute: Distribution
    contenders: tuple[str, ...]
    tracking: TrackingConfig = TrackingConfig()


def main(settings: Config) -> None:
    params = settings.parse(Params)
    results, name = _results(params, settings), params.tracking.model_name
    work = _publication(results)
    with open_store(project_root()) as store:
        clear_abandoned(store)
        run_id, version = published(store, work.key), registered(store, name, paths.MODEL)
        if not (run_id and version):
            _refuse_stale_results()
        run_id = run_id or publish(store, work)
        if not version:
            example = pd.DataFrame(read_json(paths.EXAMPLE))
            model = Registration(name, paths.MODEL, model_description(results), example)
            version = register(store, model, _run_of_best(store, run_id))
        store.client.set_tag(run_id, tags.MODEL, address(version))
        save_views(store, run_id)
    log.info(
        "The report is %s, and the model is %s (%s).", paths.PAGE, paths.MODEL, address(version)
    )
    log.info("`leafclick ui` shows the runs.")


def _refuse_stale_results() -> None:
    """`dvc repro -s track` would otherwise pair a model or settings with another run's metrics."""
    if stale := workspace.stale_stages("track"):
        raise InputError(
            f"Nothing was published, because these stages are out of date: {', '.join(stale)}. "
            "Run `dvc repro`, so that the settings, the model and the metrics belong together."
        )


def _run_of_best(store: Store, parent: str) -> str:
    found = store.runs(f"tags.`{tags.PARENT}` = '{parent}' and attributes.run_name = 'best'")
    if not found:
        raise InputError(f"The run `best` of {parent} was deleted. Restore it, or delete both.")
    return found[0].info.run_id


def _results(params: Params, settings: Config) -> Results:
    tracked = {key: value for key, value in settings.values.items() if key != "tracking"}
    return Results(
        dataset=params.dataset,
        seed=params.seed,
        settings=tracked | {"compute": params.compute.model_dump()},
        declared=read_json(paths.DATA_FINGERPRINT)["dataset"],
        summary=read_json(paths.SUMMARY),
        split=read_json(paths.SPLIT),
        metrics=read_json(paths.METRICS),
        records=_records(params.contenders),
        studies=[read_json(paths.FINDINGS / f"{name}.json") for name in params.study.names],
        columns=[column["column"] for column in read_json(paths.INFLUENCES)["ranked"]],
    )


def _records(contenders: Sequence[str]) -> list[Run]:
    """A contender's parameters are its file."""
    files = dict(zip(contenders, config.load_files("models", contenders), strict=True))
    return [
        run.model_copy(update={"params": files[run.name][0]}) if run.name in files else run
        for run in read_runs(paths.RECORDS / f"{stage}.json" for stage in STAGES)
    ]


def _publication(results: Results) -> Publication:
    data, experiment = digest(paths.DATA_FINGERPRINT), os.environ.get("DVC_EXP_NAME")
    parent, children = parent_run(results), child_runs(results)
    parent.tags.update({"leafclick.data": data, "leafclick.code": code_digest()})
    identity = json.dumps([run.model_dump() for run in (parent, *children)], sort_keys=True)
    return Publication(
        key=hashlib.sha256(identity.encode()).hexdigest(),
        parent=parent.model_copy(update={"name": experiment or parent.name}),
        named=bool(experiment),
        children=children,
        tags={"simulated": str(results.summary["simulated"]).lower(), **_source()},
        dataset=dataset_entity(results, data),
        files=_files(results),
    )


def _files(results: Results) -> dict[str, Path]:
    tables = [path for path in paths.REPORTS.glob("*.csv") if not path.name.startswith("sweep")]
    tables += [paths.TABLES / f"{study['name']}.csv" for study in results.studies]
    files = [paths.PAGE, paths.METRICS, paths.SUMMARY, *tables]
    named = {path.relative_to(paths.REPORTS).as_posix(): path for path in files}
    named["dataset.yaml"] = Path("conf/datasets", f"{results.dataset}.yaml")
    return named | figure_files(results.studies, paths.FIGURES)


def _source() -> dict[str, str]:
    """MLflow shows the commit only beside a source, and does not show its own tag for changes."""
    commit, dirty = workspace.commit(), workspace.has_uncommitted_changes()
    name = "dvc repro, with uncommitted changes" if dirty else "dvc repro"
    source = {"mlflow.source.name": name, "mlflow.source.type": "LOCAL"}
    git = {"mlflow.source.git.commit": commit, "mlflow.source.git.dirty": str(dirty).lower()}
    return source | git if commit else source
