"""Fitting a linear layer on training rows, with every choice made on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leafclick.features.scaling import Scaler
from leafclick.linear.batch import ROUGH, LogLoss, Loss, Solver
from leafclick.linear.design import Block, Design
from leafclick.linear.tuning import Penalties, Search
from leafclick.model.scorer import Scorer, feature_blocks
from leafclick.model.task import Task
from leafclick.schema import Array, NotEnoughData
from leafclick.storage import scratch
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import Forest


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    validation_score: Array
    loss: float  # on the validation rows
    curve: Sequence[float] = ()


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
            recipe={"c": search.c}
            | ({"normalization": self.scaler.variant} if self.scaler else {}),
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


def fit_plain(task: Task, scaler: Scaler, penalties: Penalties, tolerance: float = ROUGH) -> Fitted:
    """The baseline without trees: every feature, and a penalty for each group of them."""
    blocks = feature_blocks(task.matrix, task.features, scaler)
    if not blocks:
        raise NotEnoughData("No feature varies across the training rows. Check the dataset file.")
    return LayerFit(task, blocks, None, scaler).tuned(penalties, True, tolerance=tolerance)
