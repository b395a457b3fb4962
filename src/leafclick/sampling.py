"""Uniform subsampling and negative down-sampling (He et al., section 6)."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from leafclick.schema import Array, Frozen, InputError, NotEnoughData

Rate = Annotated[float, Field(gt=0, le=1)]


class SamplingConfig(Frozen, frozen=True):
    uniform_rate: Rate
    negative_rate: Rate


def sample_rows(labels: Array, sampling: SamplingConfig, rng: np.random.Generator) -> Array:
    """The positions of the rows to train on. Only labels are read, so the rest stay on disk."""
    keep = sampling.uniform_rate * np.where(labels, 1.0, sampling.negative_rate)
    kept = np.flatnonzero(rng.random(len(labels)) < keep)
    clicks = int(labels[kept].sum())
    if clicks in (0, len(kept)):
        raise NotEnoughData(
            f"The sample holds {len(kept):,} training rows with {clicks:,} clicks, and a model "
            "needs both clicks and non-clicks. Raise sampling.uniform_rate or "
            "sampling.negative_rate."
        )
    return kept


def recalibrate(p: ArrayLike, negative_rate: float) -> Any:
    """Undo negative down-sampling (He et al., section 6.3).

    >>> float(round(recalibrate(0.5, negative_rate=0.025), 4))
    0.0244
    """
    if not 0 < negative_rate <= 1:
        raise InputError(f"negative_rate must be above 0 and at most 1, not {negative_rate}.")
    p = np.asarray(p, dtype=np.float64)
    return p / (p + (1 - p) / negative_rate)
