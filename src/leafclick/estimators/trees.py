"""Boosted trees as a transformer, and trees with a linear layer as one classifier."""

from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from leafclick.estimators.base import ClickClassifier, as_labels, limited, solve, two_classes
from leafclick.estimators.frames import FrameEncoder, as_lightgbm_reads
from leafclick.linear.design import Block
from leafclick.sampling import SamplingConfig, sample_rows
from leafclick.schema import Array, InputError, parse
from leafclick.trees.boosting import BoostingConfig, Columns, Examples, grow
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble

Seed = int | np.random.RandomState | np.random.Generator | None
_MATRIX = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
_DEFAULTS = {"min_rows_per_leaf": 20, "l2": 0, "feature_fraction": 1, "random_splits": False}


class _Forested(BaseEstimator):
    """Grows a forest, and reads arrays and frames for it. Text columns are categories."""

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

    def _training_rows(self, X: Any, y: Any) -> tuple[Array, Array, Array]:
        """The matrix, the labels as 0 and 1, and the two classes."""
        validate_data(self, X, y, skip_check_array=True)
        self._frames = FrameEncoder.fit(X)
        x, labels = check_X_y(self._frames.transform(X), y, estimator=self, **_MATRIX)
        classes = two_classes(labels)
        return x, as_labels(labels, classes), classes

    def _grow(self, x: Array, labels: Array, rows: Array) -> None:
        own = {key: getattr(self, key) for key in ("max_trees", "max_leaves", "learning_rate")}
        fixed = {"patience": None, "max_categories": 2**31, "tuning": ()}
        values = _DEFAULTS | fixed | (self.tree_params or {}) | own
        names = getattr(self, "feature_names_in_", range(x.shape[1]))
        widths = np.array([len(self._frames.categories.get(k, ())) for k in range(len(names))])
        columns = Columns([str(name) for name in names], widths, np.ones(len(widths), bool))
        settings = parse(BoostingConfig, values, type(self).__name__)
        if unknown := sorted((self.tree_params or {}).keys() - _DEFAULTS.keys()):
            raise InputError(f"tree_params takes {', '.join(_DEFAULTS)}, and not {unknown[0]}.")
        [grown, *_] = grow(Examples(x, rows, labels[rows]), None, columns, settings, self._seed())
        self._adopt(grown.forest)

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


class LeafEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Forested):
    """Each boosted tree as one categorical feature: the leaf that a row lands in.

    Parameters
    ----------
    max_trees : int, default=100
        The number of boosting rounds.
    max_leaves : int, default=12
        The most leaves in a tree.
    learning_rate : float, default=0.1
        The shrinkage of each tree.
    tree_params : dict, default=None
        Any of `min_rows_per_leaf` (20), `l2` (0), `feature_fraction` (1) and `random_splits`
        (False).
    random_state : int, RandomState, Generator or None, default=0
        Seeds all that is random.
    n_jobs : int, default=None
        The number of threads. None and -1 mean every core. It changes no result.

    Attributes
    ----------
    n_leaves_ : ndarray of shape (n_trees,)
        The number of leaves in each tree.

    Examples
    --------
    >>> x = np.arange(100.0).reshape(-1, 1)
    >>> from sklearn.pipeline import make_pipeline
    >>> from leafclick import BatchLogistic
    >>> make_pipeline(LeafEncoder(), BatchLogistic()).fit(x, x[:, 0] > 49).predict([[0], [99]])
    array([False,  True])
    """

    _booster_categories: list[list[Any]] | None = None  # set by `from_booster` alone

    def __init__(
        self,
        max_trees: int = 100,
        max_leaves: int = 12,
        learning_rate: float = 0.1,
        tree_params: dict[str, Any] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_trees, self.max_leaves, self.learning_rate = max_trees, max_leaves, learning_rate
        self.tree_params, self.random_state, self.n_jobs = tree_params, random_state, n_jobs

    @classmethod
    def from_booster(cls, booster: Any) -> "LeafEncoder":
        """Wrap trees that LightGBM has trained. `fit` and `clone` keep them.

        Parameters
        ----------
        booster : lightgbm.Booster or a fitted lightgbm.LGBMModel
            The encoder reads rows as it does, and so takes columns by position.

        Returns
        -------
        LeafEncoder
            Fitted. Of its parameters, only `n_jobs` has an effect.

        Examples
        --------
        >>> from lightgbm import LGBMClassifier
        >>> x = np.arange(100.0).reshape(-1, 1)
        >>> trees = LGBMClassifier(n_estimators=3, num_leaves=2, verbose=-1).fit(x, x[:, 0] > 49)
        >>> LeafEncoder.from_booster(trees).n_leaves_.tolist()
        [2, 2, 2]
        """
        booster = getattr(booster, "booster_", booster)
        forest = TreeEnsemble(booster.model_to_string())
        encoder = cls(max_trees=len(forest.trees), max_leaves=max(int(forest.widths.max()), 2))
        encoder._adopt(forest)
        encoder.n_features_in_ = forest.n_features
        encoder._booster_categories = booster.pandas_categorical or []
        return encoder

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__() if self._booster_categories is None else copy(self)

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Grow the trees, unless they came from `from_booster`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A frame's text and `category` columns are categorical. Values may be missing.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.

        Returns
        -------
        self

        Examples
        --------
        >>> x = np.arange(100.0).reshape(-1, 1)
        >>> LeafEncoder(max_trees=2, max_leaves=2).fit(x, x[:, 0] > 49).n_leaves_.tolist()
        [2, 2]
        """
        if self._booster_categories is None:
            x, labels, _ = self._training_rows(X, y)
            with limited(self.n_jobs):
                self._grow(x, labels, np.arange(len(x)))
        return self

    def apply(self, X: Any) -> Array:
        """Find each row's leaf in each tree, as LightGBM's `pred_leaf` does.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows of the kind given to `fit`. A frame's columns may be in another order.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            Codes, for `BatchLogistic`, `OnlineLogistic` or `BayesianProbit`.

        Examples
        --------
        >>> x = np.arange(100.0).reshape(-1, 1)
        >>> LeafEncoder(max_trees=2, max_leaves=2).fit(x, x[:, 0] > 49).apply([[0], [99]])
        array([[0, 0],
               [1, 1]], dtype=uint8)
        """
        known = self._booster_categories
        matrix = self._matrix(X) if known is None else as_lightgbm_reads(X, known)
        with limited(self.n_jobs):
            return self._encoder.encode(matrix)

    def transform(self, X: Any) -> sparse.csr_matrix:
        """One-hot encode the leaves. The result is twelve times the size of that of `apply`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows of the kind given to `fit`. A frame's columns may be in another order.

        Returns
        -------
        csr_matrix of shape (n_samples, n_leaves_.sum())

        Examples
        --------
        >>> x = np.arange(100.0).reshape(-1, 1)
        >>> LeafEncoder(max_trees=2, max_leaves=2).fit(x, x[:, 0] > 49).transform([[99]]).toarray()
        array([[0., 1., 0., 1.]])
        """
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


class HybridClassifier(ClickClassifier, _Forested):
    """The paper's model: boosted trees, then logistic regression on their leaves.

    Parameters
    ----------
    max_trees : int, default=100
        The number of boosting rounds.
    max_leaves : int, default=12
        The most leaves in a tree.
    learning_rate : float, default=0.1
        The shrinkage of each tree.
    C : float, default=0.001
        The inverse of the strength of the L2 penalty on the leaves' weights.
    negative_rate : float, default=1.0
        The share of the non-clicks to train on. Predictions are corrected for it.
    tree_params : dict, default=None
        Any of `min_rows_per_leaf` (20), `l2` (0), `feature_fraction` (1) and `random_splits`
        (False).
    random_state : int, RandomState, Generator or None, default=0
        Seeds all that is random.
    n_jobs : int, default=None
        The number of threads. None and -1 mean every core. It changes no result.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_leaves_.sum())
        A weight for every leaf, tree after tree.
    intercept_ : ndarray of shape (1,)
        It includes the correction for `negative_rate`.
    n_leaves_ : ndarray of shape (n_trees,)
        The number of leaves in each tree.

    Examples
    --------
    >>> import pandas as pd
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
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_trees, self.max_leaves, self.learning_rate = max_trees, max_leaves, learning_rate
        self.C, self.negative_rate = C, negative_rate
        self.tree_params, self.random_state, self.n_jobs = tree_params, random_state, n_jobs

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Grow the trees, then fit the weights of their leaves on the same rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A frame's text and `category` columns are categorical. Values may be missing.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.

        Returns
        -------
        self

        Examples
        --------
        >>> x = np.arange(100.0).reshape(-1, 1)
        >>> HybridClassifier(max_trees=2, max_leaves=2).fit(x, x[:, 0] > 49).coef_.shape
        (1, 4)
        """
        rates = {"uniform_rate": 1, "negative_rate": self.negative_rate}
        sampling = parse(SamplingConfig, rates, type(self).__name__)
        x, labels, self.classes_ = self._training_rows(X, y)
        rows = sample_rows(labels, sampling, np.random.default_rng(self._seed()))
        with limited(self.n_jobs):
            self._grow(x, labels, rows)
            leaves = Block(self._encoder.encode(x[rows]), self.n_leaves_)
            solution = solve(leaves, labels[rows], self.C)
        self.coef_ = solution.weights[None]
        self.intercept_ = np.array([solution.intercept + np.log(self.negative_rate)])
        return self

    def _p_click(self, X: Any) -> Array:
        return expit(self._encoder.score(self._matrix(X), self.coef_[0]) + self.intercept_[0])
