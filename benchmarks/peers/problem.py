"""The rows that a peer gets, and the search that tunes it on the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leafclick.logs.datasets.split import Split

MANY_VALUES = 255
FEW_ROWS = 50_000  # on fewer, a fit is cheap and the search can be thorough
LONGER_STEPS = 3  # times the learning rate, while a long log's settings are compared


@dataclass(frozen=True)
class Log:
    x: pd.DataFrame  # categories as pandas' `category`, numbers as floats; in time order
    y: np.ndarray
    split: Split
    times: np.ndarray  # in microseconds
    cutoffs: np.ndarray  # for each row, the time before which a served model knows the labels
    entities: list[list[str]]  # the columns, and pairs of them, whose history leafclick keeps
    user: str | None
    item: str | None

    @property
    def before_test(self) -> slice:
        return slice(0, self.split.test_start)

    @property
    def is_small(self) -> bool:
        return self.split.rows < FEW_ROWS

    @property
    def categorical(self) -> list[str]:
        return list(self.x.select_dtypes("category"))

    def ids_to_leave_out(self) -> list[tuple[str, ...]]:
        """Sets of columns to try a model without, since trees can overfit an id.

        They are none; those whose values are mostly new in the validation rows, as sessions are;
        those and the user; and every column of many values.
        """
        train, validation = self.x[self.split.train], self.x[self.split.validation]
        short_lived = [c for c in self.categorical if validation[c].isin(train[c]).mean() < 0.5]
        with_user = [c for c in self.categorical if c in short_lived or c == self.user]
        wide = [c for c in self.categorical if train[c].nunique() > MANY_VALUES]
        sets = dict.fromkeys(map(tuple, ([], short_lived, with_user, wide)))
        return [columns for columns in sets if len(columns) < self.x.shape[1]]


class Trial(NamedTuple):
    loss: float  # on the validation rows
    settings: dict
    result: Any


def search(fit: Callable[[dict], tuple[float, Any]], grid: dict[str, list]) -> Trial:
    """Coordinate descent from the first value of each setting. `fit` gives the validation loss
    and a result."""

    def attempt(settings: dict) -> Trial:
        loss, result = fit(settings)
        return Trial(loss, settings, result)

    best = attempt({name: values[0] for name, values in grid.items()})
    for name, values in grid.items():
        others = [attempt(best.settings | {name: value}) for value in values[1:]]
        best = min([best, *others], key=lambda trial: trial.loss)
    return best


def tune_forest(
    fit: Callable[[dict], tuple[float, int]], grids: list[dict], learning_rate: float, log: Log
) -> tuple[dict, int]:
    """The best settings that a search of any of the grids finds, and how many trees they need.

    `fit` stops early on the validation rows, and gives their loss and the number of trees.
    """
    rate = learning_rate if log.is_small else LONGER_STEPS * learning_rate
    searches = [search(fit, grid | {"learning_rate": [rate]}) for grid in grids]
    best = min(searches, key=lambda trial: trial.loss)
    settings = best.settings | {"learning_rate": learning_rate}
    _, trees = fit(settings)
    return settings, trees
