"""What the classifiers share: two classes, and a probability for the second."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import threadpool_limits

from leafclick import compute
from leafclick.schema import Array, InputError, NotEnoughData


class ClickClassifier(ClassifierMixin, BaseEstimator):
    classes_: Array
    n_jobs: int | None

    def predict_proba(self, X: Any) -> Array:
        """Estimate the probabilities of no click and of a click.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            A column for each of `classes_`. The second is the click.

        Examples
        --------
        >>> from leafclick import BatchLogistic
        >>> BatchLogistic().fit([[0]] * 4, [0, 0, 0, 1]).predict_proba([[0]]).round(2)
        array([[0.75, 0.25]])
        """
        check_is_fitted(self)
        with limited(self.n_jobs):
            p = self._p_click(X)
        return np.column_stack([1 - p, p])

    def predict(self, X: Any) -> Array:
        """Predict the more probable class. Clicks are rare, so `predict_proba` says more.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from leafclick import BatchLogistic
        >>> BatchLogistic().fit([[0], [1]], ["no", "yes"]).predict([[1]]).tolist()
        ['yes']
        """
        clicked = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[clicked.astype(int)]

    def _p_click(self, X: Any) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def limited(n_jobs: int | None) -> AbstractContextManager[None]:
    """Limit the threads to `n_jobs`, which counts back from all the cores when it is negative."""
    if n_jobs is None:
        return compute.limited()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return compute.limited(int(n_jobs if n_jobs > 0 else max(1, compute.threads() + 1 + n_jobs)))


@contextmanager
def solving(n_jobs: int | None) -> Iterator[None]:
    """`limited`, for a batch fit. BLAS's idle threads would spin against the kernels'."""
    with limited(n_jobs), threadpool_limits(1, "blas"):
        yield


def as_weights(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, and X has {rows:,} rows.")
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row, so there is nothing to learn from.")
    return weights


def two_classes(y: ArrayLike, weights: Array | None = None) -> Array:
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported; y has {len(classes)} classes.")
    if len(classes) < 2:
        raise NotEnoughData("y holds one class only, and a model needs clicks and non-clicks.")
    if weights is not None and len(np.unique(np.asarray(y)[weights > 0])) < 2:
        raise NotEnoughData("sample_weight is zero in every row of one class.")
    return classes


def as_labels(y: Array, classes: Array) -> Array:
    if not np.isin(y, classes).all():
        raise InputError(f"y holds labels other than {classes.tolist()}.")
    return (y == classes[1]).astype(np.int8)


def checked_c(c: float) -> float:
    if not 0 < c < np.inf:
        raise InputError(f"C must be positive and finite, not {c}.")
    return float(c)
