"""Linear models whose input is a matrix of codes: one whole number from 0 per row and field."""

import json
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from leafclick.estimators.base import ClickClassifier, as_labels, solve, two_classes
from leafclick.linear.design import Block
from leafclick.linear.online import BOPR, SGD, Learner, Schedule
from leafclick.schema import Array, InputError
from leafclick.storage import atomic, read_arrays

MAX_WEIGHTS = 100_000_000
STATE_FORMAT = 1


class _OnCodes(ClickClassifier):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _known(self, X: Any, widths: Array) -> Array:
        """Codes to score. One that was never trained on becomes its field's first unused code."""
        codes = _as_codes(validate_data(self, X, reset=False))
        if (codes.max(axis=0) <= widths).all():
            return codes
        return np.minimum(codes, widths).astype(np.uint32)


def _as_codes(x: Array) -> Array:
    if x.dtype.kind == "u":
        return x
    if x.min() < 0:
        raise InputError("Negative values in data: codes are whole numbers from 0.")
    if x.dtype.kind == "f" and (x != np.floor(x)).any():
        raise InputError("Codes are whole numbers. Use LeafEncoder.apply, or bin the quantities.")
    return x.astype(np.min_scalar_type(int(min(x.max(), 2**63))))


def _widths(codes: Array) -> Array:
    widths = codes.max(axis=0) + 1.0
    if widths.sum() > MAX_WEIGHTS:
        raise InputError(
            f"These codes need {widths.sum():,.0f} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Number each field's categories from 0, as OrdinalEncoder does."
        )
    return widths.astype(np.int64)


class BatchLogistic(_OnCodes):
    """`OneHotEncoder` and `LogisticRegression(C)` in one, without the one-hot matrix.

    `coef_` has a weight for every code up to each field's largest, field after field.

    >>> BatchLogistic(C=10).fit([[0], [0], [1], [1]], [0, 0, 1, 1]).predict([[1], [0]])
    array([1, 0])
    """

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: Any, y: ArrayLike) -> Self:
        x, y = validate_data(self, X, y)
        self.classes_, codes = two_classes(y), _as_codes(x)
        self._widths = _widths(codes)
        solution = solve(
            Block(codes, self._widths), as_labels(np.asarray(y), self.classes_), self.C
        )
        self.coef_, self.intercept_ = solution.weights[None], np.array([solution.intercept])
        return self

    def _p_click(self, X: Any) -> Array:
        weights = np.insert(self.coef_[0], np.cumsum(self._widths), 0)
        block = Block(self._known(X, self._widths), self._widths + 1)
        return expit(block.times(weights) + self.intercept_[0])


class _Online(_OnCodes):
    _learner: Learner

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start afresh, and pass once over the rows in order."""
        self.__dict__.pop("classes_", None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from more rows. `progressive_proba_` then holds the probability of a click that
        each of them was given just before it was learned from."""
        first = not hasattr(self, "classes_")
        x, y = validate_data(self, X, y, reset=first)
        if first:
            named = classes if classes is not None else [0, 1] if np.isin(y, [0, 1]).all() else y
            two = two_classes(named)
        codes = self._fields(_as_codes(x))
        if first:
            self._learner, self.classes_ = self._new_learner(_widths(codes)), two
        labels = as_labels(np.asarray(y), self.classes_)
        self._learner.widen(_widths(codes))
        self.progressive_proba_ = self._learner.learn(codes, labels)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state, so that `load` resumes exactly. The file holds no pickle."""
        check_is_fitted(self)
        about = {
            "format": STATE_FORMAT,
            "estimator": type(self).__name__,
            "params": self.get_params(),
            "classes": self.classes_.tolist(),
            "features": self.n_features_in_,
            "names": list(getattr(self, "feature_names_in_", [])),
            "steps": self._learner.steps,
        }
        text = json.dumps(about, default=lambda number: number.item())
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, about=text, widths=self._learner.widths, state=self._learner.state)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            arrays = read_arrays(Path(path))
            about = json.loads(str(arrays["about"]))
        except (ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{path} is damaged, or was not written by `save`.") from None
        if about["format"] > STATE_FORMAT:
            raise InputError(f"{path} has the newer format {about['format']}. Upgrade leafclick.")
        if about["estimator"] != cls.__name__:
            raise InputError(f"{path} holds a {about['estimator']}. Use that class's `load`.")
        model = cls(**about["params"])
        model.classes_, model.n_features_in_ = np.array(about["classes"]), about["features"]
        if about["names"]:
            model.feature_names_in_ = np.array(about["names"], object)
        model._learner = model._new_learner(arrays["widths"])
        model._learner.state, model._learner.steps = arrays["state"], about["steps"]
        return model

    @property
    def coef_(self) -> Array:
        """A weight for every code up to each field's largest, field after field."""
        return self._learner.state[None, :, 0]

    def _p_click(self, X: Any) -> Array:
        learner, codes = self._for_scoring(X)
        return learner.predict(codes)

    def _for_scoring(self, X: Any) -> tuple[Any, Array]:
        learner = copy(self._learner)  # widening it leaves ours as it is
        codes = self._fields(self._known(X, learner.widths[: self.n_features_in_]))
        learner.widen(_widths(codes))
        return learner, codes

    def _fields(self, codes: Array) -> Array:
        return codes

    def _new_learner(self, widths: Array) -> Learner:
        raise NotImplementedError


class OnlineLogistic(_Online):
    """Logistic regression by SGD, under a learning-rate scheme of He et al., section 3.3.

    As in the paper there is no intercept: any field's weights can stand in for one.

    >>> model = OnlineLogistic("constant", alpha=0.01).fit([[0]] * 5000, [1, 0, 0, 0, 0] * 1000)
    >>> model.predict_proba([[0]]).round(2)
    array([[0.8, 0.2]])
    """

    def __init__(
        self, schedule: Schedule = "per_coordinate", alpha: float = 0.1, beta: float = 1.0
    ) -> None:
        self.schedule, self.alpha, self.beta = schedule, alpha, beta

    def _new_learner(self, widths: Array) -> Learner:
        return SGD(widths, self.schedule, self.alpha, self.beta)


class BayesianProbit(_Online):
    """Bayesian online probit regression (Graepel et al., 2010). `coef_` and `variance_` describe
    the belief in each weight, the intercept's last.

    >>> BayesianProbit(fit_intercept=False).fit([[0, 0]], [1]).coef_.round(4)
    array([[0.4607, 0.4607]])
    """

    def __init__(
        self, beta: float = 1.0, prior_variance: float = 1.0, fit_intercept: bool = True
    ) -> None:
        self.beta, self.prior_variance, self.fit_intercept = beta, prior_variance, fit_intercept

    @property
    def variance_(self) -> Array:
        return self._learner.state[None, :, 1]

    def predict_variance(self, X: Any) -> Array:
        """The variance of each row's score that is due to uncertain weights."""
        check_is_fitted(self)
        learner, codes = self._for_scoring(X)
        return learner.variance(codes)

    def _fields(self, codes: Array) -> Array:
        return np.pad(codes, ((0, 0), (0, 1))) if self.fit_intercept else codes

    def _new_learner(self, widths: Array) -> Learner:
        return BOPR(widths, self.beta, self.prior_variance)
