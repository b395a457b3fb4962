"""Uniform subsampling and negative down-sampling (He et al., section 6)."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from leafclick.schema import Array, Frozen, InputError, NotEnoughData

Rate = Annotated[float, Field(gt=0, le=1)]
FEWEST_KEPT = 50_000  # rows without a click, that thinning leaves


class SamplingConfig(Frozen, frozen=True):
    uniform_rate: Rate
    negative_rate: Rate
    tuning_ratio: Annotated[float, Field(ge=1)] | None = None


def sample_rows(
    labels: Array, sampling: SamplingConfig, rng: np.random.Generator, slates: Array | None = None
) -> Array:
    """The positions of the rows to train on. The uniform sample takes whole slates."""
    draws, uniform_rate = rng.random(len(labels)), np.array(sampling.uniform_rate)
    if slates is not None:
        slate = np.cumsum(np.r_[0, slates[1:] != slates[:-1]])
        uniform_rate = (rng.random(len(labels)) < uniform_rate)[slate]
    kept = np.flatnonzero(draws < uniform_rate * np.where(labels, 1.0, sampling.negative_rate))
    if not 0 < labels[kept].sum() < len(kept):
        raise NotEnoughData(
            f"The sample holds {len(kept):,} training rows with {np.count_nonzero(labels[kept]):,} "
            "clicks, and a model needs both clicks and non-clicks. Raise sampling.uniform_rate or "
            "sampling.negative_rate."
        )
    return kept


def thinning_rate(labels: Array, ratio: float | None) -> float:
    """The share of the rows without a click to keep: `ratio` for each click.

    Where clicks are rare they hold nearly all the information. A sample that would not halve the
    work is not worth taking.

    >>> thinning_rate(np.repeat([1, 0], [10_000, 400_000]), 10)
    0.25
    """
    clicks = np.count_nonzero(labels)
    wanted = max(clicks * (ratio or math.inf), FEWEST_KEPT)
    return float(wanted / (len(labels) - clicks)) if clicks + wanted < len(labels) / 2 else 1.0


def reweighted(
    labels: Array, weights: Array | None, negative_rate: float
) -> tuple[Array, Array | None]:
    """Sample the non-clicks inside rows that count both kinds, by giving them less weight."""
    if weights is None or negative_rate == 1:
        return labels, weights
    kept = np.where(labels, labels + (1 - labels) * negative_rate, 1.0)
    return labels / kept, weights * kept


def correction(negative_rate: float) -> float:
    """What to add to the log-odds of a model that was fitted on down-sampled non-clicks."""
    return math.log(negative_rate)


def recalibrate(p: ArrayLike, negative_rate: float) -> Any:
    """Undo negative down-sampling (He et al., section 6.3).

    Parameters
    ----------
    p : array-like
        Probabilities from a model that was fitted on every click and a sample of the non-clicks.
    negative_rate : float
        The share of the non-clicks that the sample kept, above 0 and at most 1.

    Returns
    -------
    numpy.ndarray
        The probabilities for unsampled rows.

    Examples
    --------
    >>> float(round(recalibrate(0.5, negative_rate=0.025), 4))
    0.0244
    """
    if not 0 < negative_rate <= 1:
        raise InputError(f"negative_rate must be above 0 and at most 1, not {negative_rate}.")
    p = np.asarray(p, dtype=np.float64)
    return p / (p + (1 - p) / negative_rate)
