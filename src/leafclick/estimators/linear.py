"""Linear models whose input is a matrix of codes: one whole number from 0 per row and field."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from leafclick.estimators.base import as_labels, as_weights, checked_c, solving, two_classes
from leafclick.estimators.codes import CodeClassifier, by_field
from leafclick.estimators.online import OnlineClassifier
from leafclick.linear.batch import LogLoss, Solver
from leafclick.linear.design import Block
from leafclick.linear.online import BOPR, SGD, Learner, Schedule
from leafclick.schema import Array


class BatchLogistic(CodeClassifier):
    """`OneHotEncoder` and `LogisticRegression(C)` in one, without the one-hot matrix.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the L2 penalty's strength, as in `LogisticRegression`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean every core. It changes no result.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_weights)
        A weight for every code up to each field's largest, field after field. After a fit on a
        one-hot matrix, a weight for each of its columns.
    intercept_ : ndarray of shape (1,)
        It is not penalized.

    Examples
    --------
    >>> BatchLogistic(C=10).fit([[0], [0], [1], [1]], [0, 0, 1, 1]).predict([[1], [0]])
    array([1, 0])
    """

    def __init__(self, C: float = 1.0, n_jobs: int | None = None) -> None:
        self.C, self.n_jobs = C, n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimize the penalized log loss.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Codes, or a one-hot matrix such as `LeafEncoder.transform` returns.
        y : array-like of shape (n_samples,)
            Labels of two classes. The greater one is the click.
        sample_weight : array-like of shape (n_samples,), default=None
            How many impressions each row stands for.

        Returns
        -------
        self

        Examples
        --------
        >>> BatchLogistic().fit([[0, 2], [1, 0]], [0, 1]).coef_.shape
        (1, 5)
        """
        x, y = self._validated(X, y, reset=True)
        weights = as_weights(sample_weight, len(y))
        self.classes_ = two_classes(y, weights)
        codes, widths = self._training_codes(x)
        if self._one_hot:
            codes, widths = by_field(codes, self.n_features_in_)
        self._widths = widths
        with solving(self.n_jobs):
            loss = LogLoss([Block(codes, widths)], as_labels(y, self.classes_), weights)
            solution = Solver(loss).solve(checked_c(self.C))
        self.coef_, self.intercept_ = solution.weights[None], np.array([solution.intercept])
        return self

    def _p_click(self, X: Any) -> Array:
        codes, widths = self._scoring_codes(X, self._widths)
        weights = self.coef_[0]
        if not self._one_hot:  # a code that was never trained on gets the weight 0
            weights = np.insert(weights, np.cumsum(self._widths)[widths > self._widths], 0)
        return expit(Block(codes, widths).times(weights) + self.intercept_[0])


class OnlineLogistic(OnlineClassifier):
    """Logistic regression by SGD, under a learning-rate scheme of He et al., section 3.3.

    As in the paper there is no intercept: any field's weights can stand in for one.

    Parameters
    ----------
    schedule : str, default="per_coordinate"
        How each weight's learning rate is set; see the notes.
    alpha : float, default=0.1
        The scale of the learning rate.
    beta : float, default=1.0
        Damps the first steps of "per_coordinate".
    n_jobs : int, default=None
        The number of threads. Learning is sequential, and a second thread only reads ahead.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_weights)
        A weight for every code up to each field's largest, field after field.
    progressive_proba_ : ndarray of shape (n_samples,)
        The last rows' probabilities of a click, each from just before it was learnt from.

    Notes
    -----
    A weight's learning rate is never below 0.00001. Under each `schedule`, it is:

    - "per_coordinate": `alpha / (beta + sqrt(the sum of its squared gradients))`
    - "per_weight_sqrt": `alpha / sqrt(its rows so far)`
    - "per_weight": `alpha / its rows so far`
    - "global": `alpha / sqrt(all rows so far)`
    - "constant": `alpha`

    Examples
    --------
    >>> model = OnlineLogistic("constant", alpha=0.01).fit([[0]] * 5000, [1, 0, 0, 0, 0] * 1000)
    >>> model.predict_proba([[0]]).round(2)
    array([[0.8, 0.2]])
    """

    def __init__(
        self,
        schedule: Schedule = "per_coordinate",
        alpha: float = 0.1,
        beta: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.schedule, self.alpha, self.beta, self.n_jobs = schedule, alpha, beta, n_jobs

    def _new_learner(self, widths: Array) -> Learner:
        return SGD(widths, self.schedule, self.alpha, self.beta)


class BayesianProbit(OnlineClassifier):
    """Bayesian online probit regression (Graepel et al., 2010).

    Parameters
    ----------
    beta : float, default=1.0
        The standard deviation of the noise in a row's score.
    prior_variance : float, default=1.0
        The variance of a weight that no row has touched. Its mean is 0.
    fit_intercept : bool, default=True
        Whether to add a weight that every row has.
    n_jobs : int, default=None
        The number of threads. Learning is sequential, and a second thread only reads ahead.

    Attributes
    ----------
    coef_, variance_ : ndarray of shape (1, n_weights)
        The posterior mean and variance of each weight, field after field. The intercept is last.
    progressive_proba_ : ndarray of shape (n_samples,)
        The last rows' probabilities of a click, each from just before it was learnt from.

    Examples
    --------
    >>> BayesianProbit(fit_intercept=False).fit([[0, 0]], [1]).coef_.round(4)
    array([[0.4607, 0.4607]])
    """

    def __init__(
        self,
        beta: float = 1.0,
        prior_variance: float = 1.0,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.beta, self.prior_variance, self.fit_intercept = beta, prior_variance, fit_intercept
        self.n_jobs = n_jobs

    @property
    def variance_(self) -> Array:
        """The posterior variance of each weight in `coef_`."""
        return self._learner.state[None, :, 1]

    def predict_variance(self, X: Any) -> Array:
        """The variance of each row's score that is due to uncertain weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> model = BayesianProbit(fit_intercept=False).fit([[0]] * 100, [0, 1] * 50)
        >>> model.predict_variance([[0], [1]]).round(2)
        array([0.02, 1.  ])
        """
        check_is_fitted(self)
        learner, codes = self._for_scoring(X)
        return learner.variance(codes)

    def _with_intercept(self, codes: Array, widths: Array) -> tuple[Array, Array]:
        if not self.fit_intercept:
            return codes, widths
        return np.pad(codes, ((0, 0), (0, 1))), np.append(widths, 1)

    def _new_learner(self, widths: Array) -> Learner:
        return BOPR(widths, self.beta, self.prior_variance)
