"""The learner interface, and the executor that decides where a learner's work runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, Self

import numpy as np

from leafclick.compute import Item, Result, parallel_map
from leafclick.linear.batch import LogLoss, Loss
from leafclick.model.inputs import Inputs
from leafclick.model.predictor import Predictor
from leafclick.schema import Array
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest, BoostingConfig, Columns, Examples, grow

Losses = Callable[[Sequence[str]], Loss]  # the training loss of a linear layer on these groups


@dataclass(frozen=True)
class Fit:
    """A fitted model, and how it did on the validation rows, if there were any."""

    predictor: Predictor
    log_odds: Array = field(default_factory=partial(np.empty, 0))
    loss: float = np.nan
    curve: Sequence[float] = ()  # the optimizer's progress

    @classmethod
    def of(cls, predictor: Predictor, validation: Rows | None, curve: Sequence[float] = ()) -> Self:
        if validation is None:
            return cls(predictor, curve=curve)
        log_odds = predictor.log_odds(validation.matrix)
        return cls(predictor, log_odds, validation.log_loss(log_odds), curve)


class Executor:
    """Runs everything on this machine's threads. `cluster/` has the executors that use Dask."""

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]:
        return parallel_map(task, items, progress)

    def boost(
        self,
        train: Examples,
        validation: Examples | None,
        columns: Columns,
        config: BoostingConfig,
        seed: int,
    ) -> list[BoostedForest]:
        return grow(train, validation, columns, config, seed)

    def losses(self, rows: Rows, inputs: Inputs, leaves: Array | None = None) -> Losses:
        blocks = inputs.blocks(rows.source, rows.index, leaves)
        return lambda groups: LogLoss([blocks[g] for g in groups], rows.labels, rows.weights)


LOCAL = Executor()


class Learner(Protocol):
    def fit(self, train: Rows, validation: Rows | None, executor: Executor = LOCAL) -> Fit:
        """Learn from `train`, and make every choice on `validation`. With none, choose nothing."""

    def with_choices(self, tuned: Predictor) -> "Learner":
        """This learner with the settings that were chosen for `tuned`, to refit on more rows."""
