"""Logistic regression as a learner: on the features, on a forest's leaves, or on both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leafclick.compute import parallel_map
from leafclick.features.scaling import Scaler
from leafclick.linear.batch import EXACT, ROUGH, Solution, Solver
from leafclick.linear.coordinates import Covariance
from leafclick.linear.design import Design
from leafclick.linear.tuning import LinearConfig, PenaltySearch
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.inputs import GROUPS, Inputs
from leafclick.sampling import correction
from leafclick.schema import Array, NotEnoughData
from leafclick.training.choices import Choices
from leafclick.training.learner import LOCAL, Executor, Fit
from leafclick.training.rows import Rows
from leafclick.training.trees import Trees
from leafclick.trees.forest import TreeEnsemble

LONG = 1_500_000  # training rows; from here on, a `Covariance` costs less than the passes it saves
COVARIANCE_ROWS = 30_000
BIN_ROWS = 50_000  # from which to see where the bins of a score lie


@dataclass(frozen=True)
class Linear:
    """It reads the leaves if it has a forest, and the features themselves if it has a scaler.

    Validation rows choose one C for all groups, unless `c` is given, and then a C for each group
    in `separately`.
    """

    config: LinearConfig
    forest: TreeEnsemble | None = None
    scaler: Scaler | None = None
    groups: tuple[str, ...] = GROUPS
    separately: tuple[str, ...] = ()
    c: Mapping[str, float] | None = None
    leaf_prior: float = 0.0  # leaf weights shrink toward this share of their boosted values
    tolerance: float = ROUGH
    leaves: Array | None = field(default=None, repr=False)  # of the rows' source, if known

    def fit(
        self, train: Rows, validation: Rows | None, executor: Executor = LOCAL
    ) -> Fit[ForestLinear]:
        inputs = Inputs(train.features, self.forest, self.scaler)
        blocks = inputs.blocks(train.source, slice(0, 1))
        sizes = {group: block.size for group, block in blocks.items() if group in self.groups}
        if not sizes:
            raise NotEnoughData(
                "No feature varies across the training rows. Check the dataset file."
            )
        covariance = _covariance(train, inputs, list(sizes)) if len(train) >= LONG else None

        def solver(rows: Rows) -> Solver:
            return Solver(executor.losses(rows, inputs, self.leaves)(list(sizes)), covariance)

        sample = train.for_tuning() if validation and len(self.config.c) > 1 else train
        search = PenaltySearch(solver(sample), sizes, self._prior(sizes), self.config, self.c)
        if validation is None:
            solution = self._straightened(search.finish(self.tolerance), sizes, train)
            return self._as_fit(solution, search, train)
        blocks = inputs.blocks(validation.source, validation.index, self.leaves)
        held_out, shift = Design([blocks[g] for g in sizes]), correction(train.negative_rate)

        def log_odds(solution: Solution) -> Array:
            return held_out.times(solution.weights) + solution.intercept + shift

        search.tune(lambda s: validation.log_loss(log_odds(s)), self.c is None, self.separately)
        solution = search.finish(self.tolerance, None if sample is train else solver(train))
        solution = self._straightened(solution, sizes, train)
        return self._as_fit(solution, search, train).scored(validation, log_odds(solution))

    def with_choices(self, choices: Choices) -> Self:
        grid = tuple(sorted({*self.config.c, *choices.c.values()}))  # which may have been edited
        config = self.config.model_copy(update={"c": grid})
        return replace(self, config=config, c=choices.c, leaves=None)

    def _prior(self, sizes: Mapping[str, int]) -> Array:
        prior = np.zeros(sum(sizes.values()))
        if self.forest and self.leaf_prior:
            prior[: sizes["leaves"]] = self.leaf_prior * self.forest.values  # leaves come first
        return prior

    def _straightened(self, solution: Solution, sizes: Mapping[str, int], train: Rows) -> Solution:
        """The weights of a score's bins, moved onto the line that fits them best. A score is on the
        model's own scale already, so bends are noise, which would spoil the order of a slate."""
        rising = [j for j, feature in enumerate(train.features) if feature.rising]
        if not rising or "numbers" not in sizes or not self.scaler or self.scaler.widths is None:
            return solution
        sample, weights = train[:: len(train) // BIN_ROWS + 1].matrix, solution.weights.copy()
        start = len(weights) - sizes["numbers"]  # numbers come last
        for how, width in zip(self.scaler.columns, self.scaler.widths, strict=True):
            if how.column in rising:
                _straighten(weights[start + 1 : start + width], how.edges, sample[:, how.column])
            start += width
        return replace(solution, weights=weights)

    def _as_fit(self, solution: Solution, search: PenaltySearch, train: Rows) -> Fit[ForestLinear]:
        parts = np.split(solution.weights, np.cumsum(list(search.sizes.values()))[:-1])
        scaler = self.scaler if "numbers" in self.groups else None
        predictor = ForestLinear(
            train.features,
            solution.intercept,
            dict(zip(search.sizes, parts, strict=True)),
            self.forest,
            scaler,
            train.negative_rate,
        )
        choices = Choices(c=search.c, normalization=scaler.variant if scaler else None)
        return Fit(predictor, choices, solution.curve)


def _straighten(weights: Array, edges: Sequence[float], values: Array) -> None:
    """Least squares, in which each bin lies at the mean of its values and counts as they do."""
    values = values[~np.isnan(values)].astype(float)
    bins = np.searchsorted(edges, values)
    counts = np.bincount(bins, minlength=len(weights))
    if np.count_nonzero(counts) > 1:
        means = np.bincount(bins, values, len(weights)) / np.maximum(counts, 1)
        means = np.where(counts, means, [*edges, edges[-1]])
        weights[:] = np.polyval(np.polyfit(means, weights, 1, w=np.sqrt(counts)), means)


def _covariance(train: Rows, inputs: Inputs, groups: list[str]) -> Covariance | None:
    rows = train[np.sort(np.random.default_rng(0).integers(len(train), size=COVARIANCE_ROWS))]
    blocks = inputs.blocks(rows.source, rows.index)
    return Covariance.of([blocks[group] for group in groups], rows.weights)


def plain(config: LinearConfig, scaler: Scaler | None, tolerance: float = ROUGH) -> Linear:
    """The baseline without trees: every feature, and a penalty for each group of them."""
    return Linear(config, scaler=scaler, separately=GROUPS, tolerance=tolerance)


def fit_plain(
    config: LinearConfig,
    scalers: Sequence[Scaler],
    train: Rows,
    validation: Rows,
    executor: Executor = LOCAL,
) -> list[Fit[ForestLinear]]:
    """Plain LR under each normalization.

    With `screening_margin`, those after the first take its penalties on the categories. Where
    those may not suit, they are tuned too, if the fit comes close enough to have a chance.
    """

    def tuned(scaler: Scaler) -> Fit[ForestLinear]:
        return plain(config, scaler, EXACT).fit(train, validation, executor)

    if config.screening_margin is None:
        return parallel_map(tuned, scalers, "plain LR")
    first = tuned(scalers[0])
    close_enough = first.loss * (1 + config.screening_margin)

    def screened(scaler: Scaler) -> Fit[ForestLinear]:
        learner = like(config, scaler, first.choices)
        if penalties_carry_over(first.choices, scaler):
            return replace(learner, tolerance=EXACT).fit(train, validation, executor)
        quick = learner.fit(train, validation, executor)
        return tuned(scaler) if quick.loss <= close_enough else quick

    return [first, *parallel_map(screened, scalers[1:], "plain LR")]


def like(config: LinearConfig, scaler: Scaler, other: Choices) -> Linear:
    """Plain LR with the penalties of `other`, except on the numbers, which it scales anew."""
    c = {group: value for group, value in other.c.items() if group != "numbers"}
    return Linear(config, scaler=scaler, separately=("numbers",), c=c)


def penalties_carry_over(other: Choices, scaler: Scaler) -> bool:
    """Scaling the numbers leaves the categories the same work to do, but binning them does not."""
    return "bins" not in (other.normalization, scaler.variant)


@dataclass(frozen=True)
class Hybrid:
    """The paper's model: boosted trees, then logistic regression on their leaves.

    With `disjoint`, each learns from half of the rows, so the regression meets unfitted leaves.
    """

    trees: Trees
    linear: Linear
    disjoint: bool = False

    def fit(
        self, train: Rows, validation: Rows | None, executor: Executor = LOCAL
    ) -> Fit[ForestLinear]:
        for_trees, for_linear = _halves(train) if self.disjoint else (train, train)
        trees = self.trees.fit(for_trees, validation, executor)
        linear = replace(self.linear, forest=trees.predictor.forest)
        layer = linear.fit(for_linear, validation, executor)
        choices = layer.choices.model_copy(update={"forest": trees.choices.forest})
        return replace(layer, choices=choices)

    def with_choices(self, choices: Choices) -> Self:
        trees, linear = self.trees.with_choices(choices), self.linear.with_choices(choices)
        return replace(self, trees=trees, linear=linear)


def _halves(rows: Rows) -> tuple[Rows, Rows]:
    if min(np.count_nonzero(rows.labels), np.count_nonzero(1 - rows.labels)) < 2:
        raise NotEnoughData("Each half of the training rows needs a click and a non-click.")
    by_label = np.argsort(rows.labels, kind="stable")
    return rows[np.sort(by_label[::2])], rows[np.sort(by_label[1::2])]
