"""Publish the results to MLflow, unless the very same results are there already."""

import hashlib
import json
import logging
import os
import subprocess
from collections import defaultdict
from typing import Any

import pandas as pd

from leafclick.config import Config
from leafclick.records import Run, read_runs
from leafclick.stages import paths
from leafclick.storage import code_digest, digest, project_root, read_json
from leafclick.tracking.publish import Publication, flatten, publish, published
from leafclick.tracking.registry import register
from leafclick.tracking.store import open_store

log = logging.getLogger(__name__)
STAGES = ("train_gbdt", "train_lr", "train_best", "evaluate")


def main(settings: Config) -> None:
    work = _publication(settings)
    with open_store(project_root()) as store:
        run_id = published(store, work.key) or publish(store, work)
        model = register(store, run_id, paths.MODEL, pd.DataFrame(read_json(paths.EXAMPLE)))
    log.info("The report is %s, and the model is %s (%s).", paths.PAGE, paths.MODEL, model)
    log.info("`leafclick ui` shows the runs.")


def _publication(settings: Config) -> Publication:
    studies = [read_json(paths.FINDINGS / f"{name}.json") for name in settings["study"]["names"]]
    params = {key: value for key, value in settings.values.items() if key != "compute"}
    params["compute"] = {"distributed_fit": settings["compute"]["distributed_fit"]}
    name = os.environ.get("DVC_EXP_NAME") or f"{settings['dataset']}, seed {settings['seed']}"
    parent = Run(name=name, params=params, metrics=_headline_metrics(studies))
    shared = {"dataset": settings["dataset"], "seed": settings["seed"]}
    runs = [run for study in studies for run in _variants(study)]
    models = read_runs(paths.RECORDS / f"{stage}.json" for stage in STAGES)
    runs += reversed(models)  # MLflow lists the newest run first
    children = [run.model_copy(update={"params": shared | run.params}) for run in runs]
    data = digest(paths.DATA_FINGERPRINT)
    identity = [params, parent.metrics, [run.model_dump() for run in children], data, code_digest()]
    return Publication(
        key=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest(),
        parent=parent,
        children=children,
        tags={"simulated": str(read_json(paths.SUMMARY)["simulated"]).lower(), **_commit()},
        dataset=settings["dataset"],
        data_digest=data,
        files=[paths.PAGE, paths.CLAIMS, paths.METRICS, paths.SUMMARY, paths.FIGURES],
    )


def _headline_metrics(studies: list[dict[str, Any]]) -> dict[str, float]:
    results = read_json(paths.METRICS)
    del results["resampled"]
    results = results.pop("models") | results
    verdicts = [v for study in studies for v in study["verdicts"] if v["estimate"] is not None]
    results["claims"] = {
        v["claim"] + suffix: v[key]
        for v in verdicts
        for suffix, key in (("", "estimate"), ("_low", "low"), ("_high", "high"))
    }
    return dict(flatten(results))


def _variants(study: dict[str, Any]) -> list[Run]:
    grouped = defaultdict(list)
    for row in study["rows"]:
        grouped[row["series"], row["variant"]].append(row)
    runs = []
    for (series, variant), rows in grouped.items():
        params = {"study": study["name"], "series": series, "variant": variant}
        metrics, curves = {}, defaultdict(list)
        for row in rows:
            if row["value"] is None:
                params[row["metric"]] = row["note"]
            elif row["step"]:
                curves[row["metric"]].append((int(row["step"]), row["value"]))
            else:
                metrics[row["metric"]] = row["value"]
                if row["low"] < row["high"]:
                    metrics |= {f"{row['metric']}_{end}": row[end] for end in ("low", "high")}
        name = " / ".join(filter(None, (study["name"], series, variant)))
        runs.append(Run(name=name, params=params, metrics=metrics, curves=curves))
    return runs


def _commit() -> dict[str, str]:
    asked = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True)
    return {} if asked.returncode else {"mlflow.source.git.commit": asked.stdout.strip()}
