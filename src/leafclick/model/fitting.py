"""Fitting forests and linear layers on training rows, with every choice made on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leafclick.evaluation.metrics import mean_log_loss
from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler
from leafclick.linear.batch import ROUGH, LogLoss, Loss, Solver
from leafclick.linear.design import Block, Design
from leafclick.linear.tuning import Penalties, Search
from leafclick.model.scorer import Scorer
from leafclick.sampling import Sampling, sample_rows
from leafclick.schema import Array
from leafclick.storage import scratch
from leafclick.trees.boosting import Boosting, Columns, Examples, Grown, grow
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import Forest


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

    @classmethod
    def sampled(
        cls,
        matrix: Array,
        labels: Array,
        features: Sequence[Feature],
        parts: tuple[slice, slice],
        sampling: Sampling,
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

    def examples(self) -> tuple[Examples, Examples]:
        held_out = np.arange(self.validation.start, self.validation.stop)
        return Examples(self.matrix, self.labels, self.train), Examples(
            self.matrix, self.labels, held_out
        )

    def columns(self, used: Sequence[bool] | None = None) -> Columns:
        names, widths = [f.name for f in self.features], [f.width for f in self.features]
        return Columns(names, np.array(widths), np.array(used or [True] * len(names)))


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    validation_score: Array
    loss: float  # on the validation rows
    curve: Sequence[float] = ()


def grow_forests(task: Task, settings: Boosting, used: Sequence[bool] | None = None) -> list[Grown]:
    return grow(*task.examples(), task.columns(used), settings, task.seed, task.negative_rate)


def best_forest(task: Task, settings: Boosting, used: Sequence[bool] | None = None) -> Grown:
    return min(grow_forests(task, settings, used), key=lambda grown: grown.loss)


def leaf_block(forest: Forest, matrix: Array) -> Block:
    encoder = Encoder(forest)
    codes = scratch((encoder.n_trees, len(matrix)), encoder.dtype).T
    return Block(encoder.encode(matrix, codes), forest.widths)


def as_fitted(task: Task, scorer: Scorer) -> Fitted:
    score = scorer.score(task.matrix[task.validation])
    return Fitted(scorer, score, task.validation_loss(score))


@dataclass(frozen=True)
class LayerFit:
    """A linear layer over `blocks`, which cover the task's rows."""

    task: Task
    blocks: dict[str, Block]
    forest: Forest | None = None
    scaler: Scaler | None = None
    loss: Callable[[list[Block], Array], Loss] = LogLoss

    @cached_property
    def _solver(self) -> Solver:
        rows = self.task.training
        return Solver(self.loss([b[rows] for b in self.blocks.values()], self.task.labels[rows]))

    @cached_property
    def _validation(self) -> Design:
        return Design([block[self.task.validation] for block in self.blocks.values()])

    def tuned(
        self,
        penalties: Penalties,
        separately: bool = False,
        start: dict[str, float] | None = None,
        leaf_prior: Array | None = None,
        tolerance: float = ROUGH,
    ) -> Fitted:
        """Choose one C for all groups, or one for each `separately`, beginning at `start`."""
        sizes = {group: block.size for group, block in self.blocks.items()}
        prior = np.zeros(sum(sizes.values()))
        if leaf_prior is not None:
            prior[: sizes["leaves"]] = leaf_prior  # leaves come first

        def judge(weights: Array, intercept: float) -> float:
            return self.task.validation_loss(self._validation.times(weights) + intercept)

        search = Search(self._solver, sizes, prior, judge, penalties, start)
        if start is None:
            search.walk(list(sizes))
        if separately:
            search.walk_each()
        solution = search.finish(tolerance)
        parts = np.split(solution.weights, np.cumsum(list(sizes.values()))[:-1])
        scorer = Scorer(
            self.task.features,
            solution.intercept,
            dict(zip(sizes, parts, strict=True)),
            self.forest,
            self.scaler,
            self.task.negative_rate,
            recipe={"c": search.c},
        )
        score = self._validation.times(solution.weights) + solution.intercept
        return Fitted(scorer, score, self.task.validation_loss(score), solution.curve)


def fit_hybrid(
    task: Task,
    forest: Forest,
    penalties: Penalties,
    leaves: Block | None = None,
    tolerance: float = ROUGH,
) -> Fitted:
    """The paper's recipe: logistic regression on the leaves alone."""
    blocks = {"leaves": leaves or leaf_block(forest, task.matrix)}
    return LayerFit(task, blocks, forest).tuned(penalties, tolerance=tolerance)
