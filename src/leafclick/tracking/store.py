"""The tracking store: SQLite inside the project, unless MLflow's variables name another."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlsplit

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from requests import RequestException
from sqlalchemy import create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import NullPool

from leafclick.schema import InputError
from leafclick.storage import atomic

EXPERIMENT = "leafclick"
# Every column in which MLflow keeps the absolute location of artifacts.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_REMEDY = "Start the server, or correct its address, and try again."
Item = TypeVar("Item")


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    uri: str
    registry_uri: str
    experiment: str  # its id
    local: bool  # whether it is the project's own, which the project's lock protects

    def runs(self, condition: str) -> list[Run]:
        """The experiment's runs that meet the condition, newest first."""
        search = self.client.search_runs
        return all_pages(lambda token: search([self.experiment], condition, page_token=token))


def all_pages(search: Callable[[str | None], PagedList[Item]]) -> list[Item]:
    items = list(page := search(None))
    while page.token:
        items += (page := search(page.token))
    return items


@contextmanager
def open_store(project: Path) -> Iterator[Store]:
    """Hold the project's lock, so that parallel experiments publish one at a time."""
    folder = project / ".mlflow"
    folder.mkdir(exist_ok=True)
    elsewhere = os.environ.get("MLFLOW_TRACKING_URI")
    with FileLock(folder / "lock"):
        try:
            with impatiently():
                store = _connect(elsewhere) if elsewhere else _open_local(folder)
            yield store
        except MlflowException as error:
            where = "the store that MLFLOW_TRACKING_URI names" if elsewhere else str(folder)
            if os.environ.get("MLFLOW_REGISTRY_URI"):
                where += ", or the registry that MLFLOW_REGISTRY_URI names"
            if isinstance(error.__context__, RequestException):
                raise InputError(f"MLflow does not answer at {where}. {_REMEDY}") from None
            raise InputError(f"MLflow could not use {where}: {error.message}") from None


@contextmanager
def impatiently() -> Iterator[None]:
    """For small requests. MLflow's own retries keep silent for minutes when its server is down.

    It reads these limits from the environment, where those of the user stay in force.
    """
    limits = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
    ours = {name: value for name, value in limits.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)


def _check_database(uri: str) -> None:
    """MLflow would try a database server that is down for over a minute, and has no setting."""
    if urlsplit(uri).scheme.startswith(("postgresql", "mysql", "mssql")):
        try:
            create_engine(uri, poolclass=NullPool).connect().close()
        except DBAPIError as error:
            cause = " ".join(str(error.orig).split()).rstrip(".")
            raise InputError(f"MLflow's database does not answer: {cause}. {_REMEDY}") from None


def _connect(uri: str, artifacts: str | None = None) -> Store:
    mlflow.set_tracking_uri(uri)  # logging a model has no call on the client
    if artifacts:  # that call also sets the variable, which must stay the user's
        os.environ.pop("MLFLOW_TRACKING_URI", None)
    registry = os.environ.get("MLFLOW_REGISTRY_URI") or uri
    for database in {uri, registry}:
        _check_database(database)
    client = MlflowClient(uri, registry)
    store = Store(client, uri, registry, _experiment(client, artifacts), artifacts is not None)
    if registry != uri and registry.startswith(("http:", "https:")):
        _refuse_separate_server(store)
    return store


def _refuse_separate_server(store: Store) -> None:
    """An MLflow server registers only the files of its own runs, or files in cloud storage."""
    ours = store.client.get_experiment(store.experiment)
    if urlsplit(ours.artifact_location).scheme not in ("", "file", "mlflow-artifacts"):
        return
    theirs = MlflowClient(store.registry_uri).get_experiment_by_name(ours.name)
    if theirs is None or theirs.creation_time != ours.creation_time:
        raise InputError(
            "MLFLOW_REGISTRY_URI names an MLflow server that does not hold this project's runs, "
            "and it would refuse their model. Set MLFLOW_TRACKING_URI to that server too, or "
            "unset MLFLOW_REGISTRY_URI."
        )


def _open_local(folder: Path) -> Store:
    database, artifacts = folder / "mlflow.db", (folder / "artifacts").as_uri()
    if not database.exists():
        with atomic(database) as draft:  # MLflow cannot resume a schema migration that was killed
            MlflowClient(_sqlite(draft)).search_experiments()
    store = _connect(_sqlite(database), artifacts)
    for found in store.client.search_experiments(ViewType.ALL):
        before = found.artifact_location
        if before != artifacts and before.endswith(f"/{folder.name}/artifacts"):
            _relocate(database, before, artifacts)
    return store


def _sqlite(database: Path) -> str:
    return f"sqlite:///{quote(str(database), safe='/ ')}"


def _experiment(client: MlflowClient, artifacts: str | None) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "active":
        return found.experiment_id
    if found:  # a deleted experiment keeps its name, and only an active one can be renamed
        client.restore_experiment(found.experiment_id)
        client.rename_experiment(found.experiment_id, f"{name} (deleted {found.experiment_id})")
        client.delete_experiment(found.experiment_id)
    try:
        return client.create_experiment(name, artifacts)
    except MlflowException:
        if found := client.get_experiment_by_name(name):  # another project has just created it
            return found.experiment_id
        raise


def _relocate(database: Path, old: str, new: str) -> None:
    """Follow a project that was moved. This is SQL because no MLflow call changes a location."""
    with closing(sqlite3.connect(database)) as db, db:
        for table, column in _LOCATIONS:
            db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
