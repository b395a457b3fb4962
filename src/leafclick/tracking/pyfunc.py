"""The saved model as MLflow serves it. MLflow stores this file itself, so nothing is pickled."""

import os
import sys
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, scoring_server

from leafclick import load_model
from leafclick.schema import InputError

_PREDICTING = "_MLFLOW_IS_IN_SERVING_ENVIRONMENT"  # set by `mlflow models predict`


class ClickModel(PythonModel):
    def load_context(self, context):  # type: ignore[no-untyped-def]
        self.model = load_model(context.artifacts["model"])

    def predict(self, context, model_input: pd.DataFrame, params=None) -> np.ndarray:  # type: ignore[no-untyped-def]
        try:
            return self.model.predict_proba(_frame(model_input))[:, 1]
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _frame(rows: Any) -> pd.DataFrame:
    """A frame from a list of rows, a mapping of columns or one row, with each value as it came."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, dict) and all(map(pd.api.types.is_scalar, rows.values())):
        rows = [rows]
    return pd.DataFrame(rows, dtype=object)


def _parse_json(data: dict[str, Any], schema: object = None) -> pd.DataFrame:
    try:
        [(form, rows)] = data.items()
        return pd.DataFrame(**rows, dtype=object) if form == "dataframe_split" else _frame(rows)
    except (TypeError, ValueError) as error:
        remedy = "Send one of dataframe_split, dataframe_records, instances and inputs."
        raise MlflowException.invalid_parameter_value(f"{error}. {remedy}") from None


def _parse_csv(csv_input: Any, schema: object = None) -> pd.DataFrame:
    """With the header read as a row, a long row is an error, and a short one has gaps."""
    try:
        cells = pd.read_csv(csv_input, header=None, dtype=str, na_filter=False, engine="python")
        if len(short := np.flatnonzero(cells.isna().any(axis=1))):
            raise ValueError(f"row {short[0]} has fewer fields than the header")
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"This is not CSV: {error}") from None
    names = [name or f"Unnamed: {k}" for k, name in enumerate(cells.iloc[0])]
    return cells[1:].set_axis(names, axis=1)


# MLflow's parsers let pandas guess types, which changes ids: 00000100 becomes 100, NA becomes
# missing, and a long id beside a null is rounded. A signature of strings does not help, since
# `mlflow models predict` reads CSV without it. So they are replaced, but only in MLflow's server
# or in that command, which each run this one model.
if "mlflow.pyfunc.scoring_server.app" in sys.modules or os.environ.get(_PREDICTING) == "true":
    scoring_server.infer_and_parse_data = _parse_json
    scoring_server.parse_csv_input = _parse_csv
set_model(ClickModel())
