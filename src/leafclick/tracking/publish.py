"""Publishing a pipeline's results: one parent run, and a child for each model or variant."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Metric, Param

from leafclick.compute import collect
from leafclick.records import Run
from leafclick.tracking.store import Store

FORMAT = "1"  # of the names of runs, tags and metrics
KEY = "leafclick.key"
PARENT = "mlflow.parentRunId"
BATCH = 900  # MLflow takes 1,000 entries in a call


@dataclass(frozen=True)
class Publication:
    key: str  # the same for the same settings, data, code and results
    parent: Run
    children: Sequence[Run]
    tags: Mapping[str, str]
    dataset: str
    data_digest: str
    files: Sequence[Path]


def published(store: Store, key: str) -> str | None:
    """The finished parent run with this key. What a killed attempt left behind is deleted."""
    found = store.client.search_runs([store.experiment], f"tags.`{KEY}` = '{key}'")
    for run in found:
        if run.info.status == "FINISHED":
            return run.info.run_id
        family = f"tags.`{PARENT}` = '{run.info.run_id}'"
        for stale in [
            *store.client.search_runs([store.experiment], family, max_results=50_000),
            run,
        ]:
            store.client.delete_run(stale.info.run_id)
    return None


def publish(store: Store, work: Publication) -> str:
    """Log everything. The parent is marked finished last, which makes the publication count."""
    client, tags = store.client, {**work.tags, "leafclick.format": FORMAT}
    parent = start_run(store, work.parent, {**tags, KEY: work.key})
    source = Dataset(work.dataset, work.data_digest[:32], "code", '{"tags": {}}')
    client.log_inputs(parent, [DatasetInput(source)])
    for path in work.files:
        if path.is_dir():
            client.log_artifacts(parent, str(path), path.name)
        else:
            client.log_artifact(parent, str(path))

    def publish_child(run: Run) -> None:
        child = start_run(store, run, {**tags, PARENT: parent})
        client.set_terminated(child)

    collect(map(publish_child, work.children), len(work.children), "MLflow runs")
    client.set_terminated(parent)
    return parent


def start_run(store: Store, run: Run, tags: Mapping[str, str]) -> str:
    run_id = store.client.create_run(
        store.experiment, tags=dict(tags), run_name=run.name
    ).info.run_id
    params = [Param(safe_key(key), str(value)) for key, value in flatten(run.params)]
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
