"""Fitting a linear layer on training rows, with every choice made on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leafclick.features.scaling import Scaler
from leafclick.linear.batch import ROUGH, LogLoss, Loss, Solution, Solver
from leafclick.linear.design import Block, Design
from leafclick.linear.tuning import LinearConfig, Search
from leafclick.model.inputs import GROUPS, Inputs
from leafclick.model.predictor import Predictor
from leafclick.model.task import Task
from leafclick.schema import Array, NotEnoughData
from leafclick.trees.forest import TreeEnsemble

Losses = Callable[[Sequence[str]], Loss]  # the training loss of a layer over these groups


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    validation_score: Array
    loss: float  # on the validation rows
    curve: Sequence[float] = ()


def as_fitted(task: Task, predictor: Predictor) -> Fitted:
    score = predictor.score(task.matrix[task.validation])
    return Fitted(predictor, score, task.validation_loss(score))


def losses(blocks: dict[str, Block], labels: Array) -> Losses:
    return lambda groups: LogLoss([blocks[group] for group in groups], labels)


class Layers:
    """Fits linear layers over some or all groups of the same inputs."""

    def __init__(self, task: Task, inputs: Inputs, leaves: Array | None = None) -> None:
        self.task, self.inputs = task, inputs
        self.held_out = inputs.blocks(
            task.matrix, task.validation, None if task.workers else leaves
        )
        if not self.held_out:
            raise NotEnoughData(
                "No feature varies across the training rows. Check the dataset file."
            )
        self.losses: Losses = (
            task.workers.losses(task, inputs)
            if task.workers
            else losses(
                inputs.blocks(task.matrix, task.training, leaves), task.labels[task.training]
            )
        )

    def tuned(
        self,
        penalties: LinearConfig,
        groups: Sequence[str] = (),
        separately: Sequence[str] = (),
        start: dict[str, float] | None = None,
        leaf_prior: Array | None = None,
        tolerance: float = ROUGH,
    ) -> Fitted:
        """Choose one C for all `groups`, or take `start`. Then tune those in `separately`."""
        sizes = {g: block.size for g, block in self.held_out.items() if g in groups or not groups}
        held_out = Design([self.held_out[group] for group in sizes])
        prior = np.zeros(held_out.size)
        if leaf_prior is not None:
            prior[: sizes["leaves"]] = leaf_prior  # leaves come first

        def judge(weights: Array, intercept: float) -> float:
            return self.task.validation_loss(held_out.times(weights) + intercept)

        search = Search(Solver(self.losses(list(sizes))), sizes, prior, judge, penalties, start)
        if start is None:
            search.walk(list(sizes))
        search.walk_each([group for group in sizes if group in separately])
        solution = search.finish(tolerance)
        score = held_out.times(solution.weights) + solution.intercept
        scaler = self.inputs.scaler if "numbers" in groups or not groups else None
        predictor = self._predictor(solution, sizes, scaler, search.c)
        return Fitted(predictor, score, self.task.validation_loss(score), solution.curve)

    def _predictor(
        self, solution: Solution, sizes: dict[str, int], scaler: Scaler | None, c: dict[str, float]
    ) -> Predictor:
        parts = np.split(solution.weights, np.cumsum(list(sizes.values()))[:-1])
        return Predictor(
            self.task.features,
            solution.intercept,
            dict(zip(sizes, parts, strict=True)),
            self.inputs.forest,
            scaler,
            self.task.negative_rate,
            recipe={"c": c} | ({"normalization": scaler.variant} if scaler else {}),
        )


def fit_hybrid(
    task: Task,
    forest: TreeEnsemble,
    penalties: LinearConfig,
    leaves: Array | None = None,
    tolerance: float = ROUGH,
) -> Fitted:
    """The paper's recipe: logistic regression on the leaves alone."""
    return Layers(task, Inputs(task.features, forest), leaves).tuned(penalties, tolerance=tolerance)


def fit_plain(
    task: Task, scaler: Scaler, penalties: LinearConfig, tolerance: float = ROUGH
) -> Fitted:
    """The baseline without trees: every feature, and a penalty for each group of them."""
    layers = Layers(task, Inputs(task.features, scaler=scaler))
    return layers.tuned(penalties, separately=GROUPS, tolerance=tolerance)
