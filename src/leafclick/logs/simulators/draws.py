"""What the simulators share."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.optimize import brentq
from scipy.special import expit

from leafclick.schema import Array

START = pd.Timestamp("2024-03-04", tz="UTC")
DAY_MS = 86_400_000
Share = Annotated[float, Field(ge=0, le=1)]


def pick(weights: Array, uniform: Array) -> Array:
    edges = np.cumsum(weights)
    return np.searchsorted(edges, uniform * edges[-1], side="right")


def intercept_for(log_odds: Array, click_rate: float) -> float:
    return float(brentq(lambda b: expit(log_odds + b).mean() - click_rate, -60, 60))


def times_of_day(n: int, daily_cycle: float, rng: np.random.Generator) -> Array:
    """Milliseconds after midnight. Traffic peaks at 17:00."""
    busy = 1 + daily_cycle * np.cos(2 * np.pi * (np.arange(1440) / 60 - 17) / 24)
    return (pick(busy, rng.random(n)) + rng.random(n)) * 60_000
