"""Saved views of MLflow's table of runs. They are tags of the experiment, which its UI reads."""

import json
import time
from typing import Any

from leafclick.tracking.store import Store
from leafclick.tracking.tags import GAIN_OF_BEST, PARENT, PIPELINE

SAVED = "mlflow.sharedViewState."
PREFIX = "leafclick-"
NE, CALIBRATION, AUC = "metrics.`ne`", "metrics.`calibration`", "metrics.`auc`"
DATASET, SEED = "params.`dataset`", "params.`seed`"
ORIGIN = [SEED, f"tags.`{PIPELINE}`"]
ALL_MODELS = "all-models"  # opens as a table, since a chart names a run only as `best` or `lr`
Json = dict[str, Any]


def save_views(store: Store, parent: str) -> None:
    """Point the views at this pipeline run, and remove those of the studies that it lacks."""
    client, now = store.client, int(time.time() * 1000)
    client.set_experiment_tag(store.experiment, "mlflow.experimentKind", "custom_model_development")
    saved = client.get_experiment(store.experiment).tags
    for name, state in _views(parent).items():
        if _has_runs(store, state):
            title = name.replace("-", " ").capitalize()
            if parent in state["searchFilter"]:
                title += f" of {client.get_run(parent).info.run_name}"
            view = json.dumps({"name": title, "createdAt": now, "state": json.dumps(state)})
            client.set_experiment_tag(store.experiment, SAVED + PREFIX + name, view)
        elif SAVED + PREFIX + name in saved:
            client.delete_experiment_tag(store.experiment, SAVED + PREFIX + name)


def links(store: Store, base: str) -> dict[str, str]:
    """Each view that has runs to show, then the plain table.

    Without `workflowType`, MLflow opens an empty page that is meant for language models.
    """
    runs = f"{base.rstrip('/')}/#/experiments/{store.experiment}/runs?workflowType=machine_learning"
    saved, found = store.client.get_experiment(store.experiment).tags, {}
    for name in _views(""):
        view = saved.get(SAVED + PREFIX + name)
        if view and _has_runs(store, json.loads(json.loads(view)["state"])):
            mode = "TABLE" if name == ALL_MODELS else "CHART"
            found[name] = f"{runs}&viewStateShareKey={PREFIX}{name}&compareRunsMode={mode}"
    return found | {"all runs": runs}


def _has_runs(store: Store, state: Json) -> bool:
    return bool(store.client.search_runs([store.experiment], state["searchFilter"], max_results=1))


def _views(parent: str) -> dict[str, Json]:
    child = f"tags.`{PARENT}` = '{parent}'"
    # A bar starts at zero, so bars of NE itself would all look alike.
    from_best = {"type": "BAR", "metricKey": GAIN_OF_BEST}
    differences = {
        "type": "DIFFERENCE",
        "compareGroups": ["Parameters"],
        "showDifferencesOnly": True,
    }
    return {
        "models": _view(
            f"tags.kind = 'model' and {child}",
            [NE, f"metrics.`{GAIN_OF_BEST}`", CALIBRATION, AUC, *ORIGIN],
            [from_best, _scatter("METRIC", "calibration")],
        ),
        ALL_MODELS: _view("tags.kind = 'model'", [NE, DATASET, *ORIGIN], [from_best]),
        "pipelines": _view(
            "tags.kind = 'pipeline'",
            [NE, CALIBRATION, DATASET, SEED, "tags.`changed`", "tags.`verdicts`"],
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
    """NE against this."""
    x, y = {"type": kind, "key": key}, {"type": "METRIC", "key": "ne"}
    return {"type": "SCATTER", "xaxis": x, "yaxis": y}
