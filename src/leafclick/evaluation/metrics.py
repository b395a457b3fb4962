"""The paper's metrics (He et al., section 2)."""

import numpy as np
from numpy.typing import ArrayLike

from leafclick.schema import Array, InputError, NotEnoughData

EPSILON = 1e-15  # keeps the loss of a prediction of exactly 0 or 1 finite


def log_losses(y: ArrayLike, p: ArrayLike) -> Array:
    """The log loss of each row, per impression. A label may be a clicked share."""
    y, p = _checked(y, p, shares=True)
    return -(y * np.log(np.maximum(p, EPSILON)) + (1 - y) * np.log(np.maximum(1 - p, EPSILON)))


def mean_log_loss(y: Array, log_odds: Array, weights: Array | None = None) -> float:
    """Mean log loss from log-odds, for choosing among models. A label may be a clicked share."""
    wrong = np.where(log_odds > 0, 1 - y, y) * np.abs(log_odds)
    return float(np.average(wrong + np.log1p(np.exp(-np.abs(log_odds))), weights=weights))


def entropy(click_rate: ArrayLike) -> Array:
    p = np.clip(np.asarray(click_rate, dtype=np.float64), EPSILON, 1 - EPSILON)
    return -(p * np.log(p) + (1 - p) * np.log1p(-p))


def normalized_entropy(
    y: ArrayLike, p: ArrayLike, background_ctr: float, *, sample_weight: ArrayLike | None = None
) -> float:
    """Normalized entropy (NE): mean log loss over the entropy of the background click rate.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels, 0 or 1. With `sample_weight`, the share of each row's impressions that were clicked.
    p : array-like of shape (n_rows,)
        Predicted click probabilities.
    background_ctr : float
        The click rate of the training rows, before any sampling.
    sample_weight : array-like of shape (n_rows,), optional
        How many impressions each row stands for.

    Returns
    -------
    float
        Lower is better. Always predicting `background_ctr` scores 1 on rows with that click rate.

    Examples
    --------
    >>> round(normalized_entropy([1, 0, 0, 0], [0.25] * 4, background_ctr=0.25), 12)
    1.0
    >>> round(normalized_entropy([0.25], [0.25], 0.25, sample_weight=[4]), 12)
    1.0
    """
    if not 0 < background_ctr < 1:
        raise InputError(f"background_ctr must lie between 0 and 1, not {background_ctr}.")
    y, p = _checked(y, p, shares=sample_weight is not None)
    loss = np.average(log_losses(y, p), weights=_weights(sample_weight, y))
    return float(loss / entropy(background_ctr))


def calibration(y: ArrayLike, p: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Expected clicks over observed clicks.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels, 0 or 1. With `sample_weight`, the share of each row's impressions that were clicked.
    p : array-like of shape (n_rows,)
        Predicted click probabilities.
    sample_weight : array-like of shape (n_rows,), optional
        How many impressions each row stands for.

    Returns
    -------
    float
        1 is ideal. Above 1, the model predicts more clicks than there were.

    Examples
    --------
    >>> calibration([1, 0, 0, 0], [0.5] * 4)
    2.0
    """
    y, p = _checked(y, p, shares=sample_weight is not None)
    weights = _weights(sample_weight, y)
    if not (clicks := (y * weights).sum()):
        raise NotEnoughData("Calibration is undefined: these rows hold no clicks.")
    return float((p * weights).sum() / clicks)


def _checked(y: ArrayLike, p: ArrayLike, shares: bool) -> tuple[Array, Array]:
    y, p = np.asarray(y), np.asarray(p, dtype=np.float64)
    if y.ndim != 1 or y.shape != p.shape or not len(y):
        raise InputError(f"Give one probability per label; the shapes are {y.shape}, {p.shape}.")
    if not ((y >= 0) & (y <= 1) if shares else (y == 0) | (y == 1)).all():
        raise InputError("Labels must be 0 or 1, or clicked shares that come with weights.")
    if not ((p >= 0) & (p <= 1)).all():
        raise InputError("Probabilities must lie between 0 and 1.")
    return y.astype(np.float64), p


def _weights(given: ArrayLike | None, y: Array) -> Array:
    weights = np.ones(len(y)) if given is None else np.asarray(given, dtype=np.float64)
    if weights.shape != y.shape or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError("Give one finite weight per label: none negative, and not all zero.")
    return weights
