"""Moving the registry's alias `champion`, to a model that has earned it or back."""

import logging
import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from leafclick import config
from leafclick.commands.sides import with_later_keys
from leafclick.commands.update import put_in_service
from leafclick.deployment import catch_up
from leafclick.evaluation.intervals import Interval
from leafclick.model.model import Model, load_model
from leafclick.model.saved import LATEST, is_deployment
from leafclick.monitoring.assessment import Assessment, assess, first_time
from leafclick.records import Run
from leafclick.schema import Frozen, InputError
from leafclick.storage import project_root
from leafclick.tracking import tags
from leafclick.tracking.champion import (
    ALIAS,
    champion,
    confirm_champion,
    downloaded,
    roll_back,
    set_champion,
)
from leafclick.tracking.publish import start_run
from leafclick.tracking.registry import Registration, address, register, registered
from leafclick.tracking.results import code
from leafclick.tracking.settings import TrackingConfig
from leafclick.tracking.store import Store, open_store

log = logging.getLogger(__name__)
FEWEST_CLICKS = 30
STALER = timedelta(hours=1)  # a head start that is worth pointing out


class Params(Frozen, frozen=True):
    tracking: TrackingConfig = TrackingConfig()


def promote(
    folder: Path, file: Path, deployment: Path | None = None, sides: Sequence[Path] = ()
) -> None:
    settings = _settings()
    load_model(folder)  # which names a folder that is no model, before it is copied
    source = folder / LATEST if is_deployment(folder) else folder
    with tempfile.TemporaryDirectory(prefix="leafclick-") as scratch:
        # An update may replace the folder during the replay, and we must register what we tested.
        copy = shutil.copytree(source, Path(scratch, "model"))
        _promote(copy, file, settings, deployment, sides)
        if deployment:
            put_in_service(load_model(copy), str(folder), deployment)


def _promote(
    folder: Path,
    file: Path,
    settings: TrackingConfig,
    deployment: Path | None,
    sides: Sequence[Path],
) -> None:
    """The store's lock is not held during the replay, which may be long."""
    model, name = load_model(folder), settings.model_name
    rival: Model | None
    if deployment and is_deployment(deployment):
        current, rival_name = _champion_address(name), f"the model in {deployment}"
        rival, challenger = catch_up.as_of(deployment, first_time(model, file), model)
    else:
        (current, rival), challenger = _champion(name), model
        rival_name = current or ""
        _warn_if_staler(rival, model)
    challenger, rival = with_later_keys(challenger, rival, sides)
    found = assess(challenger, file, against=rival)
    print(summary := _summary(found, rival_name))
    for warning in found.warnings:
        log.warning("warning: %s", warning)
    if reasons := list(objections(found.metrics, found.difference, settings)):
        raise InputError(f"Not promoted. {' '.join(reasons)}")
    with open_store(project_root()) as store:
        confirm_champion(store, name, current)
        known = f" It knows the log up to {model.as_of:%Y-%m-%d %H:%M} UTC." if model.as_of else ""
        described = f"Its metrics are from a replay of {code(file.name)}.{known}\n\n{summary}"
        promoted = _register(store, Registration(name, folder, described), found, file, current)
    print(f"The champion, models:/{name}@{ALIAS}, is {promoted}.")


def _warn_if_staler(rival: Model | None, model: Model) -> None:
    if rival and rival.as_of and model.as_of and model.as_of - rival.as_of > STALER:
        log.warning(
            "warning: the champion is staler than the model: as registered, it knows the log up "
            "to %s, and the model up to %s. The gain includes that head start, which a champion "
            "that is being updated does not give. Use --deployment to compare with what is served.",
            rival.as_of,
            model.as_of,
        )


def objections(
    metrics: Mapping[str, float], difference: Mapping[str, float] | None, settings: TrackingConfig
) -> Iterator[str]:
    if metrics["clicks"] < FEWEST_CLICKS:
        yield f"The file has {metrics['clicks']:g} clicks, and a decision needs {FEWEST_CLICKS}."
        return
    # On a small file, chance alone moves the count of clicks by more than the setting allows.
    allowed = max(settings.max_calibration_error, 2 / math.sqrt(metrics["clicks"]))
    if not abs(metrics["calibration"] - 1) <= allowed:
        yield (
            f"It is not calibrated: it expects {metrics['calibration']:.2f} times the clicks, more "
            f"than {allowed:.0%} off (tracking.max_calibration_error)."
        )
    if difference and difference["gain_high"] < 0:
        yield f"It is worse than the champion, by {-difference['gain']:.2%} of the loss."
    elif difference and not difference["gain"] >= -settings.max_loss_increase:
        yield (
            f"It is worse than the champion, by {-difference['gain']:.2%} of the loss. That could "
            "be chance, but it exceeds tracking.max_loss_increase. Try a longer file."
        )


def _champion_address(name: str) -> str | None:
    with open_store(project_root()) as store:
        version = champion(store, name)
    return address(version) if version else None


def _champion(name: str) -> tuple[str | None, Model | None]:
    with open_store(project_root()) as store:
        if (version := champion(store, name)) is None:
            return None, None
        with downloaded(store, version) as folder:
            return address(version), load_model(folder)


def _summary(found: Assessment, rival: str) -> str:
    metrics = found.metrics
    measured = f"NE {metrics['ne']:.4f}, calibration {metrics['calibration']:.3f}"
    against = "There was no champion to compare with"
    if found.difference:
        gain = Interval(*(found.difference[f"gain{end}"] for end in ("", "_low", "_high")))
        against = f"Its gain over {rival} is {gain.text()} of the loss"
    return f"On {metrics['rows']:,} rows: {measured}. {against}."


def _register(
    store: Store, model: Registration, found: Assessment, file: Path, beaten: str | None
) -> str:
    """Record the replay as a run. `ne` is for a pipeline's test rows, so its metrics differ."""
    run = Run(
        name=f"promote / {file.name}",
        params={"file": file.name, "refresh": found.metrics["refresh"]},
        metrics={
            f"replay_{name}": value for name, value in found.metrics.items() if name != "refresh"
        },
        tags={tags.KIND: "promotion", tags.DESCRIPTION: model.description},
    )
    run_id = start_run(store, run)
    version = registered(store, model.name, model.folder) or register(store, model, run_id)
    store.client.set_tag(run_id, tags.MODEL, address(version))
    try:
        set_champion(store, version, beaten)
    except InputError:
        store.client.set_terminated(run_id, "FAILED")
        raise
    store.client.set_terminated(run_id)
    return address(version)


def rollback(deployment: Path | None = None) -> None:
    name = _settings().model_name
    with open_store(project_root()) as store:
        version = roll_back(store, name)
        print(f"The champion is {address(version)} again.")
        with downloaded(store, version) as folder:
            model = load_model(folder)
    if deployment:
        put_in_service(model, address(version), deployment)
    elif model.as_of:
        log.warning(
            "warning: its history is as it was registered, and knows the log only up to %s. "
            "`leafclick deploy %s FOLDER` catches it up with a deployment's rows.",
            model.as_of,
            address(version),
        )


def _settings() -> TrackingConfig:
    return config.load(outdated_ok=True).parse(Params).tracking
