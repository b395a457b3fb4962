"""A fitting task: training rows to learn from, validation rows to choose on, and nothing later."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from leafclick.evaluation.metrics import mean_log_loss
from leafclick.features.feature import Feature
from leafclick.sampling import SamplingConfig, sample_rows
from leafclick.schema import Array
from leafclick.trees.boosting import BoostedForest, BoostingConfig, Columns, Examples, grow


class Workers(Protocol):
    """Other processes, which each hold a part of a task's training rows."""

    def grow(self, task: "Task", columns: Columns, settings: BoostingConfig) -> BoostedForest: ...

    def losses(self, task: "Task", inputs: Any) -> Any: ...


@dataclass(frozen=True)
class Task:
    """What a fit may see. The matrix and the labels end where the validation rows do."""

    matrix: Array
    labels: Array
    features: Sequence[Feature]
    train: Array  # positions, after sampling
    validation_rows: int
    negative_rate: float
    seed: int
    workers: Workers | None = None

    @classmethod
    def sampled(
        cls,
        matrix: Array,
        labels: Array,
        features: Sequence[Feature],
        parts: tuple[slice, slice],
        sampling: SamplingConfig,
        seed: int,
    ) -> "Task":
        """A task on consecutive training and validation rows."""
        train, validation = parts
        seen = slice(train.start, validation.stop)
        rows = sample_rows(labels[train], sampling, np.random.default_rng(seed))
        held_out = validation.stop - validation.start
        return cls(
            matrix[seen], labels[seen], features, rows, held_out, sampling.negative_rate, seed
        )

    @property
    def validation(self) -> slice:
        return slice(len(self.labels) - self.validation_rows, len(self.labels))

    @cached_property
    def training(self) -> slice | Array:
        """The training rows, as a slice when they have no gaps, since a slice copies nothing."""
        first, last = self.train[[0, -1]]
        return slice(first, last + 1) if last - first + 1 == len(self.train) else self.train

    def validation_loss(self, score: Array) -> float:
        return mean_log_loss(self.labels[self.validation], score + np.log(self.negative_rate))

    def examples(self, rows: Array) -> Examples:
        return Examples(self.matrix, self.labels, rows)

    def columns(self, used: Sequence[bool] | None = None) -> Columns:
        names, widths = [f.name for f in self.features], [f.width for f in self.features]
        return Columns(names, np.array(widths), np.array(used or [True] * len(names)))


def grow_forests(
    task: Task, settings: BoostingConfig, used: Sequence[bool] | None = None
) -> list[BoostedForest]:
    columns = task.columns(used)
    if task.workers:
        return [task.workers.grow(task, columns, candidate) for candidate in settings.candidates()]
    train, held_out = task.examples(task.train), task.examples(np.r_[task.validation])
    return grow(train, held_out, columns, settings, task.seed, task.negative_rate)


def best_forest(
    task: Task, settings: BoostingConfig, used: Sequence[bool] | None = None
) -> BoostedForest:
    return min(grow_forests(task, settings, used), key=lambda grown: grown.loss)
