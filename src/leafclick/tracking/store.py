"""The tracking store: SQLite inside the project, unless MLFLOW_TRACKING_URI names another."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from leafclick.schema import InputError

EXPERIMENT = "leafclick"
# Every column in which MLflow keeps the absolute location of artifacts.
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    uri: str
    experiment: str  # its id


@contextmanager
def open_store(project: Path) -> Iterator[Store]:
    """Hold the project's lock, so that experiments running side by side publish in turn."""
    folder = project / ".mlflow"
    folder.mkdir(exist_ok=True)
    elsewhere = os.environ.get("MLFLOW_TRACKING_URI")
    uri = elsewhere or f"sqlite:///{quote(str(folder / 'mlflow.db'), safe='/ ')}"
    artifacts = None if elsewhere else (folder / "artifacts").as_uri()
    with FileLock(folder / "lock"):
        try:
            mlflow.set_tracking_uri(uri)
            if not elsewhere:  # that call also sets the variable, which must stay the user's
                os.environ.pop("MLFLOW_TRACKING_URI", None)
            client = MlflowClient(uri, uri)
            experiment = _experiment(client, artifacts)
            before = client.get_experiment(experiment).artifact_location
            if artifacts and before != artifacts:
                _relocate(folder / "mlflow.db", before, artifacts)
            yield Store(client, uri, experiment)
        except MlflowException as error:
            where = "the store that MLFLOW_TRACKING_URI names" if elsewhere else folder
            raise InputError(f"MLflow could not use {where}: {error.message}") from None


def _experiment(client: MlflowClient, artifacts: str | None) -> str:
    found = client.get_experiment_by_name(EXPERIMENT)
    if found and found.lifecycle_stage == "active":
        return found.experiment_id
    if found:  # a deleted experiment keeps its name, and only an active one can be renamed
        client.restore_experiment(found.experiment_id)
        client.rename_experiment(
            found.experiment_id, f"{EXPERIMENT} (deleted {found.experiment_id})"
        )
        client.delete_experiment(found.experiment_id)
    return client.create_experiment(EXPERIMENT, artifacts)


def _relocate(database: Path, old: str, new: str) -> None:
    """Follow a project that was moved. MLflow has no call for this."""
    with closing(sqlite3.connect(database)) as db, db:
        for table, column in _LOCATIONS.items():
            db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
