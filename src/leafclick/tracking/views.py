"""Saved views of MLflow's table of runs. They are tags of the experiment, which its UI reads."""

import json
import time
from typing import Any

from leafclick.tracking.store import Store
from leafclick.tracking.tags import PARENT

SAVED = "mlflow.sharedViewState."
PREFIX = "leafclick-"
NE, CALIBRATION = "metrics.`ne`", "metrics.`calibration`"
Json = dict[str, Any]


def save_views(store: Store, parent: str) -> None:
    """Point the views at this pipeline run."""
    now = int(time.time() * 1000)
    store.client.set_experiment_tag(
        store.experiment, "mlflow.experimentKind", "custom_model_development"
    )
    for name, state in _views(parent).items():
        view = json.dumps({"name": name.capitalize(), "createdAt": now, "state": json.dumps(state)})
        store.client.set_experiment_tag(store.experiment, SAVED + PREFIX + name, view)


def links(store: Store, base: str) -> dict[str, str]:
    """Each view's charts, then the plain table.

    Without `workflowType`, MLflow opens an empty page that is meant for language models.
    """
    runs = f"{base.rstrip('/')}/#/experiments/{store.experiment}/runs?workflowType=machine_learning"
    saved = store.client.get_experiment(store.experiment).tags
    return {
        name: f"{runs}&viewStateShareKey={PREFIX}{name}&compareRunsMode=CHART"
        for name in _views("")
        if SAVED + PREFIX + name in saved
    } | {"all runs": runs}


def _views(parent: str) -> dict[str, Json]:
    child = f"tags.`{PARENT}` = '{parent}'"
    bar = {"type": "BAR", "metricKey": "ne"}
    differences = {
        "type": "DIFFERENCE",
        "compareGroups": ["Parameters"],
        "showDifferencesOnly": True,
    }
    return {
        "models": _view(
            f"tags.kind = 'model' and {child}",
            [NE, CALIBRATION, "metrics.`auc`"],
            [bar, _scatter("METRIC", "calibration")],
        ),
        "pipelines": _view(
            "tags.kind = 'pipeline'",
            [NE, CALIBRATION, "params.`dataset`", "tags.`changed`", "tags.`verdicts`"],
            [_scatter("METRIC", "calibration"), differences],
        ),
        "trees": _curves(f"params.study = 'tree_count' and {child}", "trees", "log"),
        "age": _curves(f"params.study = 'freshness' and {child}", "delay_days", "linear"),
        "sampling": _view(
            f"params.study LIKE '%_sampling' and {child}",
            [NE, CALIBRATION],
            [_scatter("PARAM", f"sampling.{rate}") for rate in ("negative_rate", "uniform_rate")],
        ),
    }


def _view(condition: str, columns: list[str], charts: list[Json]) -> Json:
    """Sorted by its first column: when sorted by date, MLflow folds children into their parent."""
    own = {"deleted": False, "isGenerated": False}
    section = {"uuid": "main", "name": "Comparison", "display": True, "columns": 2, **own}
    return {
        "searchFilter": condition,
        "selectedColumns": columns,
        "orderByKey": columns[0],
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [section],
        "compareRunCharts": [
            {"uuid": f"chart{k}", "metricSectionId": "main", **own, **chart}
            for k, chart in enumerate(charts)
        ],
    }


def _curves(condition: str, setting: str, scale: str) -> Json:
    """A study logs one of the two metrics, and MLflow hides a chart that has no data."""
    line = {"type": "LINE", "lineSmoothness": 0, "xAxisKey": "step", "xAxisScaleType": scale}
    charts = [line | {"metricKey": f"{ne}_by_{setting}"} for ne in ("ne", "subset_ne")]
    return _view(f"tags.kind = 'curve' and {condition}", ["params.`series`"], charts)


def _scatter(kind: str, key: str) -> Json:
    """NE against this. A bar starts at zero, which hides the differences that matter in NE."""
    x, y = {"type": kind, "key": key}, {"type": "METRIC", "key": "ne"}
    return {"type": "SCATTER", "xaxis": x, "yaxis": y}
