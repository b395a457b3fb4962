"""A user's own classifier, fitted on the same rows and features as ours, to be measured only."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, PositiveInt

from leafclick.features.feature import Feature
from leafclick.sampling import recalibrate
from leafclick.schema import Array, Frozen
from leafclick.storage import chunks
from leafclick.training.rows import Rows


class Categories(Frozen, frozen=True):
    argument: str  # of the classifier; it receives the positions of the categorical features
    max_codes: PositiveInt | None = None  # a feature with more codes is left out


class ContenderConfig(BaseModel, frozen=True, extra="allow"):
    """A file of conf/models. Its other keys are the classifier's arguments."""

    target: str = Field(alias="_target_")
    categories: Categories | None = Field(None, alias="_categories_")

    def classifier(self, build: Callable[[dict], Any], **arguments: object) -> Any:
        """`build` makes an object from a `_target_` and its arguments."""
        built = build({"_target_": self.target, **(self.model_extra or {}), **arguments})
        for method in ("fit", "predict_proba"):
            if not hasattr(built, method):
                raise TypeError(f"{self.target} has no `{method}`, so it is not a classifier")
        return built


def fit_and_predict(
    config: ContenderConfig, build: Callable[[dict], Any], train: Rows, test: Rows, seed: int
) -> Array:
    """The test rows' probabilities, corrected for the sampling of `train`."""
    columns, categorical = _columns(train.features, config.categories)
    native = {config.categories.argument: categorical} if config.categories else {}
    classifier = config.classifier(build, **native)
    _seed(classifier, seed)
    rows, labels, weights = _binary(train)
    fill = None if _allows_missing(classifier) else _medians(train.matrix)[columns]

    def inputs(matrix: Array) -> Any:
        x = matrix[:, columns]
        x = x if fill is None else np.where(np.isnan(x), fill, x)
        return pd.DataFrame(x).astype(dict.fromkeys(categorical, np.int32)) if native else x

    classifier.fit(inputs(train.matrix[rows]), labels, **weights)
    parts = (classifier.predict_proba(inputs(test.matrix[part])) for part in chunks(len(test)))
    p = np.concatenate([np.asarray(part, float)[:, 1] for part in parts])
    if p.shape != (len(test),) or not ((p >= 0) & (p <= 1)).all():
        raise ValueError("predict_proba did not give a probability for every row")
    return recalibrate(p, train.negative_rate)


def _columns(features: Sequence[Feature], categories: Categories | None) -> tuple[list, list]:
    """The features to use, and which of those are categorical."""
    limit = categories and categories.max_codes
    used = [j for j, feature in enumerate(features) if not limit or feature.width <= limit]
    return used, [k for k, j in enumerate(used) if features[j].width]


def _binary(rows: Rows) -> tuple[slice | Array, Array, dict[str, Array]]:
    """A row that counts both clicks and non-clicks becomes one weighted row of each."""
    if rows.weights is None:
        return slice(None), np.array(rows.labels, int), {}
    weights = np.column_stack([1 - rows.labels, rows.labels]) * rows.weights[:, None]
    places, labels = np.nonzero(weights)
    return places, labels, {"sample_weight": weights[places, labels]}


def _seed(classifier: Any, seed: int) -> None:
    """Unless its file gives one, so that a run can be repeated."""
    params = classifier.get_params() if hasattr(classifier, "get_params") else {}
    unset = [k for k, value in params.items() if k.endswith("random_state") and value is None]
    if unset:
        classifier.set_params(**dict.fromkeys(unset, seed))


def _allows_missing(classifier: Any) -> bool:
    tags = getattr(classifier, "__sklearn_tags__", None)
    return tags is not None and tags().input_tags.allow_nan


def _medians(matrix: Array) -> Array:
    sample = pd.DataFrame(matrix[:: len(matrix) // 100_000 + 1])
    return sample.median().fillna(0).to_numpy(np.float32)
