"""Logging and registering a saved model, once for each distinct one."""

import json
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import mlflow
import pandas as pd
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from leafclick.storage import digest
from leafclick.tracking import tags
from leafclick.tracking.results import code
from leafclick.tracking.store import Store

# The model carries leafclick's own code, so serving needs only the libraries that scoring imports.
REQUIREMENTS = (
    *("duckdb", "filelock", "numba", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml", "scipy"),
)


@dataclass(frozen=True)
class Registration:
    name: str
    folder: Path
    description: str
    example: pd.DataFrame | None = None


def address(found: ModelVersion) -> str:
    return f"models:/{found.name}/{found.version}"


def registered(store: Store, name: str, folder: Path) -> ModelVersion | None:
    """The version that holds this very model."""
    condition = f"name = '{name}' and tags.`{tags.MODEL}` = '{_identity(folder)}'"
    return next(iter(store.client.search_model_versions(condition)), None)


def register(store: Store, model: Registration, run_id: str) -> ModelVersion:
    """A new version. It carries the metrics of that run, which must be about this model alone."""
    run = store.client.get_run(run_id)
    origin = _origin(run)
    if origin:
        pipeline = f"From the pipeline {code(origin[tags.PIPELINE])}, with seed {origin['seed']}."
        model = replace(model, description=f"{pipeline}\n\n{model.description}")
    logged = _log_model(store, model, run)
    try:
        store.client.create_registered_model(model.name)
    except MlflowException as error:
        if "ALREADY_EXISTS" not in error.error_code:
            raise
    created = store.client.create_model_version(
        model.name,
        # A separate registry cannot look up the logged model, so it gets the files' location.
        logged.model_uri if store.registry_uri == store.uri else logged.artifact_location,
        run_id,
        tags={tags.MODEL: _identity(model.folder), **origin},
        description=model.description,
        model_id=logged.model_id,
    )
    link = json.dumps([{"name": created.name, "version": created.version}])
    store.client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": link})
    return created


def _identity(folder: Path) -> str:
    return digest(folder / "model.json")  # the manifest holds every other file's digest


def _origin(run: Run) -> dict[str, str]:
    """What tells a pipeline's model from the others of a sweep. Empty for any other run."""
    if tags.PIPELINE not in run.data.tags:
        return {}
    params = {key: run.data.params[key] for key in ("dataset", "seed")}
    return params | {tags.PIPELINE: run.data.tags[tags.PIPELINE]}


def _log_model(store: Store, model: Registration, run: Run) -> LoggedModel:
    client, run_id = store.client, run.info.run_id
    about = {tags.PROCESS: tags.process(), tags.DESCRIPTION: model.description, **_origin(run)}
    logged = client.create_logged_model(store.experiment, "model", run_id, about, run.data.params)
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    keys = [key for key in run.data.metrics if key != tags.GAIN_OF_BEST]  # its gain over itself
    points = [point for key in keys for point in client.get_metric_history(run_id, key)]
    own = [Metric(p.key, p.value, p.timestamp, 0, logged.model_id) for p in points if not p.step]
    client.log_batch(run_id, own)
    with warnings.catch_warnings(action="ignore"):  # the example's rows are older than the model
        mlflow.pyfunc.log_model(
            model_id=logged.model_id,
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(model.folder)},
            code_paths=[str(Path(__file__).parents[1])],
            # With an input schema, MLflow drops each column that the schema does not spell exactly.
            signature=ModelSignature(outputs=Schema([ColSpec("double", "p_click")])),
            input_example=model.example,
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
        )
    return logged
