"""The rows that a peer gets, and the search that tunes it on the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Log:
    x: pd.DataFrame  # categories as pandas' `category`, numbers as floats; in time order
    y: np.ndarray
    validation_start: int
    test_start: int
    known: np.ndarray  # for each row, how many earlier rows' labels a served model has learnt
    user: str | None
    item: str | None

    @property
    def train(self) -> slice:
        return slice(0, self.validation_start)

    @property
    def validation(self) -> slice:
        return slice(self.validation_start, self.test_start)

    @property
    def categorical(self) -> list[str]:
        return list(self.x.select_dtypes("category"))


def search(fit: Callable[[dict], tuple[float, Any]], grid: dict[str, list]) -> tuple[dict, Any]:
    """Coordinate descent from the first value of each setting. `fit` gives the validation loss
    and a result; the best settings are returned with theirs."""
    best = {name: values[0] for name, values in grid.items()}
    lowest, result = fit(best)
    for name, values in grid.items():
        for value in values[1:]:
            loss, found = fit(trial := best | {name: value})
            if loss < lowest:
                best, lowest, result = trial, loss, found
    return best, result
