"""What the online estimators share: learning in batches, and a state that can be saved."""

import json
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, column_or_1d

from leafclick.estimators.base import as_labels, as_weights, limited, two_classes
from leafclick.estimators.codes import CodeClassifier
from leafclick.linear.online import Learner
from leafclick.schema import Array, InputError
from leafclick.storage import atomic, read_arrays

STATE_FORMAT = 2  # format 1 cannot say that the input is one-hot


class OnlineClassifier(CodeClassifier):
    _learner: Learner

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and pass once over the rows in order.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Codes, or a one-hot matrix.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.
        sample_weight : array-like of shape (n_samples,), default=None
            How many consecutive copies of itself each row stands for.

        Returns
        -------
        self

        Examples
        --------
        >>> from leafclick import OnlineLogistic
        >>> OnlineLogistic().fit([[0], [0]], [0, 1], sample_weight=[1, 5]).predict([[0]])
        array([1])
        """
        self.__dict__.pop("classes_", None)
        if sample_weight is not None:
            labels = column_or_1d(y)
            two_classes(labels, as_weights(sample_weight, len(labels)))
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from more rows, under the current parameters.

        `progressive_proba_` then holds the probability of a click that each row was given just
        before it was learnt from.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Codes, or a one-hot matrix.
        y : array-like of shape (n_samples,)
            Labels.
        classes : array-like of shape (2,), default=None
            Needed in the first call only, if its labels are not 0 and 1 and lack a class.
        sample_weight : array-like of shape (n_samples,), default=None
            How many consecutive copies of itself each row stands for.

        Returns
        -------
        self

        Examples
        --------
        >>> from leafclick import OnlineLogistic
        >>> model = OnlineLogistic("constant", alpha=1).partial_fit([[0]], [1])
        >>> model.partial_fit([[0]], [0]).progressive_proba_.round(2)
        array([0.62])
        """
        first = not hasattr(self, "classes_")
        x, y = self._validated(X, y, reset=first)
        weights = as_weights(sample_weight, len(y))
        if first:
            named = classes if classes is not None else [0, 1] if np.isin(y, [0, 1]).all() else y
            two = two_classes(named)
        codes, widths = self._with_intercept(*self._training_codes(x))
        if first:
            self._learner, self.classes_ = self._new_learner(widths), two
        labels = as_labels(y, self.classes_)
        self._learner = self._resized(self._reconfigured(), widths)
        with limited(self.n_jobs):
            self.progressive_proba_ = self._learner.learn(codes, labels, weights=weights)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state, so that `load` resumes exactly. The file holds no pickle.

        Parameters
        ----------
        path : str or path-like
            The file to write, whole or not at all.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from leafclick import OnlineLogistic
        >>> with TemporaryDirectory() as folder:
        ...     OnlineLogistic().fit([[0], [1]], [0, 1]).save(f"{folder}/state.npz")
        """
        check_is_fitted(self)
        learner = self._reconfigured()
        about = {
            "format": STATE_FORMAT,
            "estimator": type(self).__name__,
            "params": self.get_params(),
            "classes": self.classes_.tolist(),
            "features": self.n_features_in_,
            "names": list(getattr(self, "feature_names_in_", [])),
            "one_hot": self._one_hot,
            "steps": learner.steps,
        }
        text = json.dumps(about, default=lambda number: number.item())
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, about=text, widths=learner.widths, state=learner.state)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an estimator that `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        estimator
            Fitted, and ready for `partial_fit`.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from leafclick import OnlineLogistic
        >>> with TemporaryDirectory() as folder:
        ...     OnlineLogistic().fit([[0], [1]], [0, 1]).save(f"{folder}/state.npz")
        ...     OnlineLogistic.load(f"{folder}/state.npz").predict([[1]])
        array([1])
        """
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
        model._one_hot = about.get("one_hot", False)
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
        trained = self._learner.widths[: self.n_features_in_]
        codes, widths = self._with_intercept(*self._scoring_codes(X, trained))
        return self._resized(self._learner, widths), codes

    def _resized(self, learner: Learner, widths: Array) -> Learner:
        """A shallow copy with room for these codes."""
        if self._one_hot:
            fits = widths.sum() == len(learner.state)
        else:
            fits = len(widths) == len(learner.widths)
        if not fits:
            raise InputError("fit_intercept cannot change once learning has begun. Call `fit`.")
        learner = copy(learner)
        if self._one_hot:
            learner.widths = widths
        else:
            learner.widen(widths)
        return learner

    def _with_intercept(self, codes: Array, widths: Array) -> tuple[Array, Array]:
        return codes, widths

    def _new_learner(self, widths: Array) -> Learner:
        raise NotImplementedError

    def _reconfigured(self) -> Learner:
        """The learner's state under the parameters as `set_params` has left them."""
        learner = self._new_learner(np.zeros(0, np.int64))
        learner.continue_from(self._learner)
        return learner
