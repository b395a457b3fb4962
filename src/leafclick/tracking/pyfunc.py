"""The saved model as MLflow serves it. MLflow stores this file itself, so nothing is pickled."""

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from leafclick import load_model


class ClickModel(PythonModel):
    def load_context(self, context):  # type: ignore[no-untyped-def]
        self.model = load_model(context.artifacts["model"])

    def predict(self, context, model_input: pd.DataFrame, params=None) -> np.ndarray:  # type: ignore[no-untyped-def]
        return self.model.predict_proba(model_input)[:, 1]


set_model(ClickModel())
