"""Publishing a pipeline's results: one parent run, and a child for each model or variant."""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Metric, Param

from leafclick.compute import collect
from leafclick.records import Run
from leafclick.tracking import tags
from leafclick.tracking.naming import name_run
from leafclick.tracking.store import Store
from leafclick.tracking.tags import FORMAT

BATCH = 900  # MLflow takes 1,000 entries in a call


@dataclass(frozen=True)
class Publication:
    key: str  # the same for the same settings, data, code and results
    parent: Run
    named: bool  # whether the parent keeps its name; if not, what differs is put in front
    children: Sequence[Run]  # MLflow lists and charts the last ones first
    tags: Mapping[str, str]  # of every run
    dataset: Dataset
    files: Mapping[str, Path]  # by their names among the parent's artifacts


def published(store: Store, key: str) -> str | None:
    """The finished parent run with this key."""
    found = store.runs(f"tags.`{tags.KEY}` = '{key}' and attributes.status = 'FINISHED'")
    return found[0].info.run_id if found else None


def publish(store: Store, work: Publication) -> str:
    """Log everything. The parent is marked finished last, which makes the publication count."""
    client, inputs = store.client, [DatasetInput(work.dataset)]
    name, changed = name_run(store, work.parent.name, _texts(work.parent.params), work.parent.tags)
    run = work.parent if work.named else work.parent.model_copy(update={"name": name})
    shared = {**work.tags, tags.PIPELINE: run.name}
    parent = start_run(store, run, shared | {tags.KEY: work.key, "changed": changed})
    client.log_inputs(parent, inputs)
    _log_files(store, parent, work.files)

    def publish_child(run: Run) -> None:
        child = start_run(store, run, shared | {tags.PARENT: parent})
        if run.tags[tags.KIND] == "model":
            client.log_inputs(child, inputs)
        client.set_terminated(child)

    collect(map(publish_child, work.children), len(work.children), "MLflow runs")
    client.set_terminated(parent)
    return parent


def _log_files(store: Store, run_id: str, files: Mapping[str, Path]) -> None:
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        for name, path in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(folder, name))
        store.client.log_artifacts(run_id, folder)


def start_run(store: Store, run: Run, more_tags: Mapping[str, str] | None = None) -> str:
    own = {"leafclick.format": FORMAT, tags.PROCESS: tags.process()}
    run_id = store.client.create_run(
        store.experiment, tags={**own, **run.tags, **(more_tags or {})}, run_name=run.name
    ).info.run_id
    params = [Param(*item) for item in _texts(run.params).items()]
    for start in range(0, len(params), 100):
        store.client.log_batch(run_id, params=params[start : start + 100])
    points = [(name, 0, value) for name, value in run.metrics.items()]
    points += [(name, *point) for name, curve in run.curves.items() for point in curve]
    log_metrics(store, run_id, points)
    return run_id


def log_metrics(store: Store, run_id: str, points: Sequence[tuple[str, int, float]]) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(safe_key(name), value, now, step) for name, step, value in points]
    for start in range(0, len(metrics), BATCH):
        store.client.log_batch(run_id, metrics[start : start + BATCH])


def _texts(params: Mapping[str, Any]) -> dict[str, str]:
    return {safe_key(key): str(value)[:6000] for key, value in flatten(params)}


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def safe_key(name: str) -> str:
    """MLflow refuses most punctuation in a key.

    >>> safe_key("=1+1.ne")
    '_3d1_2b1.ne'
    """
    return re.sub(r"[^\w.\- ]", lambda match: f"_{ord(match[0]):x}", name)[:250]
