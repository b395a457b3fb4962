"""Keeping a model current from the command line: `update` and `deploy`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from leafclick.commands.served import learn_served, set_aside_undone
from leafclick.commands.sides import say_what_changed, with_side_files
from leafclick.commands.terminal import warnings_logged
from leafclick.deployment import operations
from leafclick.deployment.record import VersionRecord
from leafclick.logs.datasets.arrivals import RawExport, raw_exports
from leafclick.model.model import Model, load_model
from leafclick.model.saved import LATEST, is_deployment, refuse_to_replace
from leafclick.model.updates.tally import rows
from leafclick.model.updates.update import UpdateReport
from leafclick.schema import InputError
from leafclick.storage import project_root

log = logging.getLogger(__name__)


@warnings_logged()
def update(
    folder: Path,
    files: Sequence[Path],
    output: Path | None,
    skip_seen: bool,
    accept: bool = False,
    sides: Sequence[Path] = (),
) -> None:
    """Add a version to a deployment or, given an `output`, write an updated model there."""

    def read(model: Model) -> list[RawExport]:
        return raw_exports(files, model.dataset, by_file=skip_seen)

    check = partial(_check, accept=accept)
    if deployment := _deployment_to_update(folder, output):
        if files:
            _warn_of_a_trainer(deployment)
        model, report = operations.update(deployment, read, skip_seen, check, side_files=sides)
        _say(report, model, deployment)
        return
    if output is None:
        load_model(folder)  # which names a folder that is no model either
        raise InputError(
            f"{folder} is a model, not a deployment. Say where to write the updated one with -o, "
            f"or make a deployment with `leafclick deploy {folder} FOLDER`."
        )
    source, target = folder.resolve(), output.resolve()
    if source in target.parents:
        raise InputError(f"{output} is inside the model. Give {folder} itself, or another folder.")
    refuse_to_replace(target)
    # Two updates of one model in place take turns, so that the second keeps what the first learnt.
    with FileLock(target.with_name(f".{target.name}.lock")):
        model, side_reports = with_side_files(load_model(folder), sides)
        report = UpdateReport()
        if files:
            model, report = model.learn(model.typed(read(model)), skip_seen)
        check(report := replace(report, sides=side_reports))
        model.save(output)
    _say(report, model, output)


@warnings_logged()
def update_with_served(folder: Path, wait: str | None, accept: bool) -> None:
    """Add a version with what `serve --log` has written in the deployment."""
    deployment = _deployment_to_update(folder, None) or folder

    def learn(file: Path) -> None:
        def read(model: Model) -> list[RawExport]:
            [export] = raw_exports([file], model.dataset, by_file=False)
            return [export._replace(name=file.name)]  # since the file moves on

        _warn_of_a_trainer(deployment)
        check = partial(_check, accept=accept, remedy="Mend the calls to /click")
        model, report = operations.update(deployment, read, True, check, served=True)
        _say(report, model, deployment)

    learn_served(deployment, learn, wait, accept)


def _deployment_to_update(folder: Path, output: Path | None) -> Path | None:
    """`-o` may name the deployment itself, or its link `latest`."""
    source, target = (
        path.parent if path.name == LATEST else path for path in (folder, output or folder)
    )
    return source if is_deployment(source) and source.resolve() == target.resolve() else None


def _check(report: UpdateReport, accept: bool, remedy: str = "Export those rows again") -> None:
    if report.alarms and not accept:
        raise InputError(
            f"{' '.join(report.alarms)} Nothing was learnt. {remedy} or, if the "
            "clicks are right, pass --accept."
        )


def _say(report: UpdateReport, model: Model, folder: Path) -> None:
    say_what_changed(report.sides)
    for warning in (*report.warnings, *report.alarms):
        log.warning("warning: %s", warning)
    revised = f" ({report.revised:,} revised)" if report.revised else ""
    took = f"Took {rows(report.learnt)}{revised}. " if report.learnt or not report.sides else ""
    log.info("%s%s", took, _state(model, folder))


def _state(model: Model, folder: Path) -> str:
    version = f" at {(folder / LATEST).readlink()}," if is_deployment(folder) else ""
    return f"{folder} is{version} " + (f"as of {model.as_of}." if model.as_of else "up to date.")


def undo(folder: Path) -> None:
    files = operations.undo(folder, partial(set_aside_undone, folder))
    log.info(
        "Took back the update with %s. %s", ", ".join(files), _state(load_model(folder), folder)
    )


def deploy(source: str, folder: Path) -> None:
    """`source` is a model's folder, or its address in the registry."""
    if source.startswith("models:/"):
        from leafclick.tracking.champion import downloaded, version_at  # MLflow is slow to import
        from leafclick.tracking.store import open_store

        with (
            open_store(project_root()) as store,
            downloaded(store, version_at(store, source)) as path,
        ):
            model = load_model(path)
    else:
        model = load_model(source)
    put_in_service(model, source, folder)


def put_in_service(model: Model, name: str, folder: Path) -> None:
    _warn_of_a_trainer(folder)
    served = operations.deploy(model, folder)
    caught_up = f", caught up from {model.as_of}" if served.as_of != model.as_of else ""
    log.info("Deployed %s%s. %s", name, caught_up, _state(served, folder))
    if served.side_tables is not model.side_tables:
        log.info(
            "It has the rows that --side sent here, in place of its own for those keys. If its "
            "side files are newer, send them too."
        )


def roll_back(folder: Path) -> None:
    _warn_of_a_trainer(folder)
    log.info(
        "The model before is back in service. %s", _state(operations.roll_back(folder), folder)
    )


def _warn_of_a_trainer(folder: Path) -> None:
    record = VersionRecord.read(folder / LATEST)
    if is_deployment(folder) and (record is None or record.made_by == "trainer"):
        log.warning(
            "warning: the live trainer wrote the latest version of %s. If it is still running, its "
            "next version will replace this one.",
            folder,
        )
