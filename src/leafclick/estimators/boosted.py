"""What the estimators that grow trees share: their input, their settings and their learner."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from leafclick.estimators.base import as_labels, as_weights, two_classes
from leafclick.estimators.frames import FrameEncoder
from leafclick.features.feature import Feature
from leafclick.schema import Array, InputError, parse
from leafclick.training.rows import Rows
from leafclick.training.trees import Trees
from leafclick.trees.boosting import BoostingConfig
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble

Seed = int | np.random.RandomState | np.random.Generator | None
_MATRIX = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
_DEFAULTS = {"min_rows_per_leaf": 20, "l2": 0, "feature_fraction": 1, "random_splits": False}


class BoostedEstimator(BaseEstimator):
    """Reads arrays and frames for boosted trees. Text columns are categorical."""

    max_trees: int
    max_leaves: int
    learning_rate: float
    tree_params: dict[str, Any] | None
    random_state: Seed
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _training_rows(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> tuple[Rows, Array]:
        """The rows that have any weight, and the two classes."""
        validate_data(self, X, y, skip_check_array=True)
        self._frames = FrameEncoder.fit(X)
        x, y = check_X_y(self._frames.transform(X), y, estimator=self, **_MATRIX)
        weights = as_weights(sample_weight, len(y))
        classes = two_classes(y, weights)
        rows = Rows(self._features(), x, range(len(x)), as_labels(y, classes), weights)
        return rows if weights is None else rows[np.flatnonzero(weights)], classes

    def _features(self) -> list[Feature]:
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        widths = [len(self._frames.categories.get(k, ())) for k in range(len(names))]
        return [
            Feature(str(name), "contextual", "category" if width else "number", width=width)
            for name, width in zip(names, widths, strict=True)
        ]

    def _trees(self) -> Trees:
        own = {key: getattr(self, key) for key in ("max_trees", "max_leaves", "learning_rate")}
        fixed = {"patience": None, "max_categories": 2**31, "tuning": ()}
        values = _DEFAULTS | fixed | (self.tree_params or {}) | own
        config = parse(BoostingConfig, values, type(self).__name__)
        if unknown := sorted((self.tree_params or {}).keys() - _DEFAULTS.keys()):
            raise InputError(f"tree_params takes {', '.join(_DEFAULTS)}, and not {unknown[0]}.")
        return Trees(config, self._seed())

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _adopt(self, forest: TreeEnsemble) -> None:
        self._encoder, self.n_leaves_ = Encoder(forest), forest.widths

    def _matrix(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._frames.in_order(X)
        if not (self._frames.categories or isinstance(X, pd.DataFrame)):
            return validate_data(self, X, reset=False, **_MATRIX)
        validate_data(self, X, reset=False, skip_check_array=True)
        return check_array(self._frames.transform(X), estimator=self, input_name="X", **_MATRIX)
