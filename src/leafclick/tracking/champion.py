"""The registry's alias `champion`, and the versions that held it before."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from leafclick.schema import InputError
from leafclick.tracking.lock import locked
from leafclick.tracking.registry import address
from leafclick.tracking.store import Store, impatiently

ALIAS = "champion"
EARLIER = "leafclick.earlier_champions"  # a tag of the registered model: versions, oldest first
REMEMBERED = 500


@impatiently()
def champion(store: Store, name: str) -> ModelVersion | None:
    try:
        aliases = store.client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return store.client.get_model_version(name, aliases[ALIAS]) if ALIAS in aliases else None


def confirm_champion(store: Store, name: str, expected: str | None) -> ModelVersion | None:
    """The champion, unless another has replaced the one at the address `expected`."""
    current = champion(store, name)
    if current and address(current) != expected:
        raise InputError(
            f"Not promoted: {address(current)} became the champion meanwhile. "
            "Run the command again to compare with that."
        )
    return current


@impatiently()
def version_at(store: Store, address: str) -> ModelVersion:
    """The version at `models:/NAME/NUMBER` or `models:/NAME@ALIAS`."""
    found = re.fullmatch(r"models:/([^/@]+)(?:/(\d+)|@([^/@]+))", address)
    if found is None:
        raise InputError(f"{address} is no address. Write models:/NAME/3 or models:/NAME@{ALIAS}.")
    name, number, alias = found.groups()
    if alias:
        return store.client.get_model_version_by_alias(name, alias)
    return store.client.get_model_version(name, number)


@impatiently()
def set_champion(store: Store, new: ModelVersion, beaten: str | None) -> None:
    """Move the alias, if the champion is still the one at the address `beaten`.

    The history is written first, so that a kill between the two writes changes nothing.
    """
    with locked(store, new.name):
        current = confirm_champion(store, new.name, beaten)
        if current and str(current.version) != str(new.version):
            earlier = [*_earlier(store, current), str(current.version)][-REMEMBERED:]
            store.client.set_registered_model_tag(new.name, EARLIER, " ".join(earlier))
        store.client.set_registered_model_alias(new.name, ALIAS, new.version)


@impatiently()
def roll_back(store: Store, name: str) -> ModelVersion:
    """Each call goes one champion further back. Deleted versions are passed over."""
    current = champion(store, name)
    if current is None:
        raise InputError(f"The registered model {name} has no champion to roll back from.")
    versions = {str(v.version): v for v in store.client.search_model_versions(f"name = '{name}'")}
    with locked(store, name):
        now = champion(store, name)
        if now is None or address(now) != address(current):
            raise InputError("Not rolled back: another process moved the champion meanwhile.")
        earlier = [number for number in _earlier(store, current) if number in versions]
        if not earlier:
            raise InputError(
                f"{name} had no champion before version {current.version}, which stays."
            )
        store.client.set_registered_model_tag(name, EARLIER, " ".join(earlier))
        store.client.set_registered_model_alias(name, ALIAS, earlier[-1])
    return versions[earlier[-1]]


def _earlier(store: Store, current: ModelVersion) -> list[str]:
    """After a rollback, the history ends with the champion itself."""
    earlier = store.client.get_registered_model(current.name).tags.get(EARLIER, "").split()
    return earlier[:-1] if earlier[-1:] == [str(current.version)] else earlier


@contextmanager
def downloaded(store: Store, version: ModelVersion) -> Iterator[Path]:
    """The version's model folder. The code that is stored beside it is not run."""
    location = store.client.get_model_version_download_uri(version.name, version.version)
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        root = Path(download_artifacts(location, dst_path=folder))
        artifacts = Model.load(root).flavors.get("python_function", {}).get("artifacts", {})
        if "model" not in artifacts:
            raise InputError(f"Version {version.version} of {version.name} is no leafclick model.")
        yield root / artifacts["model"]["path"]
