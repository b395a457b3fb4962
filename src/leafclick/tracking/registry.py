"""Logging and registering a saved model, once for each distinct one."""

import warnings
from contextlib import redirect_stderr
from importlib.metadata import version
from io import StringIO
from pathlib import Path

import mlflow
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from leafclick.storage import digest
from leafclick.tracking.store import Store

NAME = "leafclick"
DIGEST = "leafclick.model"
# The model carries leafclick's own code, so serving needs only the libraries that scoring imports.
REQUIREMENTS = ("duckdb", "numba", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml", "scipy")


def register(store: Store, run_id: str, folder: Path, example: pd.DataFrame) -> str:
    """Return the address of the registered version that holds this model."""
    identity = digest(folder / "model.json")  # the manifest holds every other file's digest
    same = store.client.search_model_versions(f"name = '{NAME}' and tags.`{DIGEST}` = '{identity}'")
    number = same[0].version if same else _new_version(store, run_id, folder, example, identity)
    address = f"models:/{NAME}/{number}"
    store.client.set_tag(run_id, DIGEST, address)
    return address


def _new_version(
    store: Store, run_id: str, folder: Path, example: pd.DataFrame, identity: str
) -> str:
    # An id may arrive as a number or as text, and any value may be missing. leafclick types the
    # columns as it did in training, and names one that is absent.
    inputs = Schema([ColSpec(AnyType(), name) for name in example.columns])
    with warnings.catch_warnings(action="ignore"), mlflow.start_run(run_id):  # the example is old
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(folder)},
            code_paths=[str(Path(__file__).parents[1])],
            signature=ModelSignature(inputs, Schema([ColSpec("double", "p_click")])),
            input_example=example,
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
        )
    with redirect_stderr(StringIO()):  # MLflow announces it, and so do we
        return mlflow.register_model(logged.model_uri, NAME, tags={DIGEST: identity}).version
