"""The learner interface, and the executor that decides where a learner's work runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from leafclick.linear.batch import LogLoss, Loss
from leafclick.model.inputs import Inputs
from leafclick.model.predictor import Predictor
from leafclick.schema import Array
from leafclick.training.choices import Choices
from leafclick.training.growing import Candidate, grow
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest

Losses = Callable[[Sequence[str]], Loss]  # the training loss of a linear layer on these groups
Form = TypeVar("Form", bound=Predictor, covariant=True)


@dataclass(frozen=True)
class Fit(Generic[Form]):
    """A fitted model, what was chosen for it, and how it did on validation rows, if it met any."""

    predictor: Form
    choices: Choices = field(default_factory=Choices)
    curve: Sequence[float] = ()  # the optimizer's progress
    log_odds: Array = field(default_factory=partial(np.empty, 0))  # of the validation rows
    loss: float = np.nan

    def scored(self, validation: Rows | None, log_odds: Array | None = None) -> Self:
        """With its loss on these rows. Pass their `log_odds` if they are known already."""
        if validation is None:
            return self
        if log_odds is None:
            log_odds = self.predictor.log_odds(validation.matrix)
        return replace(self, log_odds=log_odds, loss=validation.log_loss(log_odds))


class Executor:
    """Fits on this machine's threads. `cluster/` has the one that spreads a fit over Dask."""

    def boost(
        self, train: Rows, validation: Rows | None, candidates: Sequence[Candidate], seed: int
    ) -> list[BoostedForest]:
        return grow(train, validation, candidates, seed)

    def losses(self, rows: Rows, inputs: Inputs, leaves: Array | None = None) -> Losses:
        blocks = inputs.blocks(rows.source, rows.index, leaves)
        return lambda groups: LogLoss([blocks[g] for g in groups], rows.labels, rows.weights)


LOCAL = Executor()


class Learner(Protocol):
    def fit(self, train: Rows, validation: Rows | None, executor: Executor = LOCAL) -> Fit:
        """Learn from `train`, and make every choice on `validation`. With none, choose nothing."""

    def with_choices(self, choices: Choices) -> "Learner":
        """This learner, bound to the choices of an earlier fit, to refit on more rows."""
