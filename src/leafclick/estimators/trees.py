"""Boosted trees as a transformer, and trees with a linear layer as one classifier."""

import secrets
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from leafclick.estimators.base import ClickClassifier, as_labels, solve, two_classes
from leafclick.linear.design import Block
from leafclick.sampling import SamplingConfig, sample_rows
from leafclick.schema import Array, InputError, parse
from leafclick.trees.boosting import BoostingConfig, Columns, Examples, grow
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble

FLOATS = [np.float64, np.float32]
_DEFAULTS = {"min_rows_per_leaf": 20, "l2": 0, "feature_fraction": 1, "random_splits": False}


class _Forested(BaseEstimator):
    """Grows a forest, and reads arrays and frames for it. Text columns are categories."""

    max_trees: int
    max_leaves: int
    learning_rate: float
    tree_params: dict[str, Any] | None
    random_state: int | None
    _categories: dict[Any, pd.Index]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _training_rows(self, X: Any, y: ArrayLike) -> tuple[Array, Array, Array]:
        """The matrix, the labels as 0 and 1, and the two classes."""
        columns = X.items() if isinstance(X, pd.DataFrame) else []
        self._categories = {
            name: column.dropna().astype(object).value_counts().index
            for name, column in columns
            if not pd.api.types.is_numeric_dtype(column)
        }
        x, labels = validate_data(self, self._coded(X), y, dtype=FLOATS, ensure_all_finite=False)
        classes = two_classes(labels)
        return x, as_labels(labels, classes), classes

    def _grow(self, x: Array, labels: Array, rows: Array) -> None:
        own = {key: getattr(self, key) for key in ("max_trees", "max_leaves", "learning_rate")}
        fixed = {"patience": None, "max_categories": 2**31, "tuning": ()}
        values = _DEFAULTS | fixed | (self.tree_params or {}) | own
        names = getattr(self, "feature_names_in_", range(x.shape[1]))
        widths = np.array([len(self._categories.get(name, ())) for name in names])
        columns = Columns([str(name) for name in names], widths, np.ones(len(widths), bool))
        settings = parse(BoostingConfig, values, type(self).__name__)
        if unknown := sorted((self.tree_params or {}).keys() - _DEFAULTS.keys()):
            raise InputError(f"tree_params takes {', '.join(_DEFAULTS)}, and not {unknown[0]}.")
        [grown, *_] = grow(Examples(x, rows, labels[rows]), None, columns, settings, self._seed())
        self._adopt(grown.forest)

    def _seed(self) -> int:
        return secrets.randbits(31) if self.random_state is None else self.random_state

    def _adopt(self, forest: TreeEnsemble) -> None:
        self._encoder, self.n_leaves_ = Encoder(forest), forest.widths

    def _matrix(self, X: Any) -> Array:
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            known = set(self.feature_names_in_)
            X = X[list(self.feature_names_in_)] if set(X.columns) == known else X
        return validate_data(
            self, self._coded(X), reset=False, dtype=FLOATS, ensure_all_finite=False
        )

    def _coded(self, X: Any) -> Any:
        """Categories as codes. An unseen or missing one is NaN, and so aliases no other."""
        if not self._categories or not isinstance(X, pd.DataFrame):
            return X
        X = X.copy(deep=False)
        for name in self._categories.keys() & set(X.columns):
            codes = self._categories[name].get_indexer(X[name].astype(object))
            X[name] = np.where(codes < 0, np.nan, codes).astype(np.float32)
        return X


class LeafEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Forested):
    """Each boosted tree as one categorical feature: the leaf that a row lands in.

    `tree_params` takes `min_rows_per_leaf`, `l2`, `feature_fraction` and `random_splits`.

    >>> x = np.arange(100.0).reshape(-1, 1)
    >>> LeafEncoder(max_trees=2, max_leaves=2).fit(x, x[:, 0] > 49).apply([[0], [99]])
    array([[0, 0],
           [1, 1]], dtype=uint8)
    """

    def __init__(
        self,
        max_trees: int = 100,
        max_leaves: int = 12,
        learning_rate: float = 0.1,
        tree_params: dict[str, Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.max_trees, self.max_leaves, self.learning_rate = max_trees, max_leaves, learning_rate
        self.tree_params, self.random_state = tree_params, random_state

    @classmethod
    def from_booster(cls, booster: Any) -> "LeafEncoder":
        """A fitted encoder for a `lightgbm.Booster`. It too takes columns by position."""
        booster = getattr(booster, "booster_", booster)
        forest = TreeEnsemble(booster.model_to_string())
        encoder = cls(max_trees=len(forest.trees), max_leaves=max(int(forest.widths.max()), 2))
        encoder._adopt(forest)
        encoder.n_features_in_ = forest.n_features
        encoder._booster_categories = booster.pandas_categorical or []
        return encoder

    def fit(self, X: Any, y: ArrayLike) -> Self:
        self.__dict__.pop("_booster_categories", None)
        x, labels, _ = self._training_rows(X, y)
        self._grow(x, labels, np.arange(len(x)))
        return self

    def apply(self, X: Any) -> Array:
        """The (rows, trees) matrix of leaf numbers, equal to LightGBM's `pred_leaf`."""
        if hasattr(self, "_booster_categories"):
            return self._encoder.encode(_as_lightgbm_reads(X, self._booster_categories))
        matrix = self._matrix(X)
        return self._encoder.encode(matrix)

    def transform(self, X: Any) -> sparse.csr_matrix:
        """The leaves, one-hot. It is twelve times the size of what `apply` returns."""
        codes = self.apply(X)
        index = np.int32 if codes.size < 2**31 else np.int64
        starts = (np.cumsum(self.n_leaves_) - self.n_leaves_).astype(index)
        columns = np.add(codes, starts, order="C", dtype=index).ravel()
        rows = np.arange(len(codes) + 1, dtype=index) * codes.shape[1]
        return sparse.csr_matrix(
            (np.ones(codes.size), columns, rows), (len(codes), self._n_features_out)
        )

    @property
    def _n_features_out(self) -> int:
        return int(self.n_leaves_.sum())


def _as_lightgbm_reads(X: Any, categories: list[list[Any]]) -> Array:
    if sparse.issparse(X):
        raise InputError("Sparse input is not supported. Pass a dense array.")
    if not isinstance(X, pd.DataFrame):
        return np.asarray(X)
    coded = X.select_dtypes("category").columns
    if len(coded) != len(categories):
        raise InputError(f"The booster was trained on {len(categories)} `category` columns.")
    X = X.copy(deep=False)
    for name, known in zip(coded, categories, strict=True):
        codes = X[name].cat.set_categories(known).cat.codes
        X[name] = codes.where(codes >= 0)
    dtype = np.result_type(np.float32, *(dtype.type for dtype in X.dtypes))
    return X.to_numpy(dtype, na_value=np.nan)


class HybridClassifier(ClickClassifier, _Forested):
    """The paper's model: boosted trees, then logistic regression on their leaves.

    With `negative_rate` below 1 it trains on that share of the non-clicks, and corrects for it.

    >>> x = pd.DataFrame({"device": ["phone", "desktop"] * 50})
    >>> HybridClassifier(max_trees=5).fit(x, [1, 0] * 50).predict(x[:2])
    array([1, 0])
    """

    def __init__(
        self,
        max_trees: int = 100,
        max_leaves: int = 12,
        learning_rate: float = 0.1,
        C: float = 0.001,
        negative_rate: float = 1.0,
        tree_params: dict[str, Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.max_trees, self.max_leaves, self.learning_rate = max_trees, max_leaves, learning_rate
        self.C, self.negative_rate = C, negative_rate
        self.tree_params, self.random_state = tree_params, random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        rates = {"uniform_rate": 1, "negative_rate": self.negative_rate}
        sampling = parse(SamplingConfig, rates, type(self).__name__)
        x, labels, self.classes_ = self._training_rows(X, y)
        rows = sample_rows(labels, sampling, np.random.default_rng(self._seed()))
        self._grow(x, labels, rows)
        solution = solve(Block(self._encoder.encode(x[rows]), self.n_leaves_), labels[rows], self.C)
        self.coef_ = solution.weights[None]
        self.intercept_ = np.array([solution.intercept + np.log(self.negative_rate)])
        return self

    def _p_click(self, X: Any) -> Array:
        return expit(self._encoder.score(self._matrix(X), self.coef_[0]) + self.intercept_[0])
