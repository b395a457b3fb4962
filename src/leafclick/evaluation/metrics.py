"""The paper's metrics (He et al., section 2)."""

import numpy as np
from numpy.typing import ArrayLike

from leafclick.schema import Array, InputError, NotEnoughData

EPSILON = 1e-15  # keeps the loss of a prediction of exactly 0 or 1 finite


def log_losses(y: ArrayLike, p: ArrayLike) -> Array:
    """The log loss of each row."""
    y, p = _checked(y, p)
    return -np.log(np.maximum(np.where(y, p, 1 - p), EPSILON))


def mean_log_loss(y: Array, log_odds: Array) -> float:
    """Mean log loss from log-odds, for choosing among models."""
    wrong = np.where(y, -log_odds, log_odds)
    return float(np.mean(np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))))


def entropy(click_rate: ArrayLike) -> Array:
    p = np.clip(np.asarray(click_rate, dtype=np.float64), EPSILON, 1 - EPSILON)
    return -(p * np.log(p) + (1 - p) * np.log1p(-p))


def normalized_entropy(y: ArrayLike, p: ArrayLike, background_ctr: float) -> float:
    """Mean log loss over the entropy of the training rows' click rate. Lower is better.

    >>> round(normalized_entropy([1, 0, 0, 0], [0.25] * 4, background_ctr=0.25), 12)
    1.0
    """
    if not 0 < background_ctr < 1:
        raise InputError(f"background_ctr must lie between 0 and 1, not {background_ctr}.")
    return float(log_losses(y, p).mean() / entropy(background_ctr))


def calibration(y: ArrayLike, p: ArrayLike) -> float:
    """Expected clicks over observed clicks.

    >>> calibration([1, 0, 0, 0], [0.25] * 4)
    1.0
    """
    y, p = _checked(y, p)
    if not y.any():
        raise NotEnoughData("Calibration is undefined: these rows hold no clicks.")
    return float(p.sum() / y.sum())


def _checked(y: ArrayLike, p: ArrayLike) -> tuple[Array, Array]:
    y, p = np.asarray(y), np.asarray(p, dtype=np.float64)
    if y.ndim != 1 or y.shape != p.shape or not len(y):
        raise InputError(f"Give one probability per label; the shapes are {y.shape}, {p.shape}.")
    if not ((y == 0) | (y == 1)).all():
        raise InputError("Labels must be 0 or 1.")
    if not ((p >= 0) & (p <= 1)).all():
        raise InputError("Probabilities must lie between 0 and 1.")
    return y, p
