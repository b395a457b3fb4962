"""What the classifiers share: two classes, and a probability for the second."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from leafclick.linear.batch import LogLoss, Solution, Solver
from leafclick.linear.design import Block
from leafclick.schema import Array, InputError, NotEnoughData


class ClickClassifier(ClassifierMixin, BaseEstimator):
    classes_: Array

    def predict_proba(self, X: Any) -> Array:
        """For each row, the probabilities of no click and of a click."""
        check_is_fitted(self)
        p = self._p_click(X)
        return np.column_stack([1 - p, p])

    def predict(self, X: Any) -> Array:
        clicked = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[clicked.astype(int)]

    def _p_click(self, X: Any) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def two_classes(y: ArrayLike) -> Array:
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported; y has {len(classes)} classes.")
    if len(classes) < 2:
        raise NotEnoughData("y holds one class only, and a model needs clicks and non-clicks.")
    return classes


def as_labels(y: Array, classes: Array) -> Array:
    if not np.isin(y, classes).all():
        raise InputError(f"y holds labels other than {classes.tolist()}.")
    return (y == classes[1]).astype(np.int8)


def solve(codes: Block, labels: Array, c: float) -> Solution:
    if not 0 < c < np.inf:
        raise InputError(f"C must be positive and finite, not {c}.")
    with threadpool_limits(1, "blas"):  # its idle threads would spin against the kernels'
        return Solver(LogLoss([codes], labels)).solve(c)
