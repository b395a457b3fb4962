"""Boosted trees as a transformer, and trees with a linear layer as one classifier."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from leafclick.estimators.base import ClickClassifier, checked_c, limited, solving
from leafclick.estimators.boosted import BoostedEstimator, Seed
from leafclick.estimators.frames import as_lightgbm_reads
from leafclick.linear.batch import EXACT
from leafclick.linear.tuning import LinearConfig
from leafclick.sampling import SamplingConfig, correction
from leafclick.schema import Array, parse
from leafclick.training.linear import Hybrid, Linear
from leafclick.trees.forest import TreeEnsemble


class LeafEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BoostedEstimator):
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

    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Grow the trees, unless they came from `from_booster`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A frame's text and `category` columns are categorical. Values may be missing.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.
        sample_weight : array-like of shape (n_samples,), default=None
            How many impressions each row stands for. `min_rows_per_leaf` still counts rows.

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
            rows, _ = self._training_rows(X, y, sample_weight)
            with limited(self.n_jobs):
                self._adopt(self._trees().fit(rows, None).predictor.trees)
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


class HybridClassifier(ClickClassifier, BoostedEstimator):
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

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees, then fit the weights of their leaves on the same rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A frame's text and `category` columns are categorical. Values may be missing.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.
        sample_weight : array-like of shape (n_samples,), default=None
            How many impressions each row stands for. `min_rows_per_leaf` still counts rows.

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
        rows, self.classes_ = self._training_rows(X, y, sample_weight)
        trees = self._trees()
        hybrid = Hybrid(trees, Linear(LinearConfig(c=(checked_c(self.C),)), tolerance=EXACT))
        with solving(self.n_jobs):
            fitted = hybrid.fit(rows.sampled(sampling, trees.seed), None).predictor
        self._adopt(fitted.trees)
        self.coef_ = fitted.weights["leaves"][None]
        self.intercept_ = np.array([fitted.intercept + correction(fitted.negative_rate)])
        return self

    def _p_click(self, X: Any) -> Array:
        return expit(self._encoder.score(self._matrix(X), self.coef_[0]) + self.intercept_[0])
