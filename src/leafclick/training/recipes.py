"""The recipes that `best` is chosen from. A new model family is one entry in `LEARNERS`."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator

from leafclick.compute import parallel_map
from leafclick.features.effects import is_effect
from leafclick.features.feature import Feature
from leafclick.legacy import recipes as legacy
from leafclick.model.inputs import GROUPS
from leafclick.schema import Array, NotEnoughData
from leafclick.training.averaging import average, stack
from leafclick.training.choices import Choices
from leafclick.training.learner import LOCAL, Executor, Fit, Learner
from leafclick.training.linear import Hybrid, Linear
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees
from leafclick.trees.boosting import BoostingConfig


@dataclass(frozen=True)
class Baselines:
    """What a recipe builds on: the settings, and the pipeline's `lr`, `trees` and `hybrid`."""

    config: TrainingConfig
    fits: Mapping[str, Fit]
    choices: Mapping[str, Choices]  # made in their tuning
    changes: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # to `trees`, by recipe
    leaves: Array | None = None  # of `trees`

    @classmethod
    def tuned(
        cls,
        config: TrainingConfig,
        fits: Mapping[str, Fit],
        changes: Mapping[str, dict[str, Any]],
        leaves: Array | None = None,
    ) -> Self:
        return cls(config, fits, {name: fit.choices for name, fit in fits.items()}, changes, leaves)

    def own_trees(self, recipe: str) -> Trees:
        """For a recipe that grows a forest of its own."""
        values = self.config.trees.model_dump() | {"tuning": ()} | self.changes.get(recipe, {})
        return Trees(BoostingConfig(**values), self.config.seed)


def _on_lr(base: Baselines) -> Trees:
    """Boosting from the scores of `lr`, so that the trees learn only what it misses."""
    return replace(base.own_trees("trees_on_lr"), start=base.fits["lr"].predictor)


def _without_counters(base: Baselines) -> Trees:
    """Where history tells little, its many counters only give the trees noise to fit."""

    def is_used(feature: Feature) -> bool:
        return feature.kind != "cross" if feature.group == "contextual" else is_effect(feature)

    used = tuple(map(is_used, base.fits["trees"].predictor.features))
    return replace(base.own_trees("trees_without_counters"), used=used)


def _on_disjoint_rows(base: Baselines) -> Hybrid:
    trees = Trees(base.choices["trees"].of_forest.settings, base.config.seed)
    return Hybrid(trees, Linear(base.config.linear), disjoint=True)


def layer(
    base: Baselines,
    groups: tuple[str, ...] = GROUPS,
    separately: tuple[str, ...] = (),
    leaf_prior: float = 0.0,
    one_penalty: bool = False,
) -> Linear:
    """On the leaves and the features, starting from the penalties of `hybrid` and `lr`."""
    c = base.choices["lr"].c | base.choices["hybrid"].c
    if leaf_prior:  # it already holds most of what the leaves know, so they need less freedom
        c["leaves"], separately = c["leaves"] / 10, ("leaves",)
    return Linear(
        base.config.linear,
        forest=base.fits["trees"].predictor.forest,
        scaler=base.fits["lr"].predictor.scaler,
        groups=groups,
        separately=separately,
        c=None if one_penalty else c,
        leaf_prior=leaf_prior,
        leaves=base.leaves,
    )


LEARNERS: dict[str, Callable[[Baselines], Learner]] = {  # the slowest first
    "trees_on_lr": _on_lr,
    "trees_without_counters": _without_counters,
    "disjoint_rows": _on_disjoint_rows,
    "all_half_prior": partial(layer, leaf_prior=0.5),
    "leaves_prior": partial(layer, leaf_prior=1.0, groups=("leaves",)),
    **{name: partial(layer, **arguments) for name, arguments in legacy.LAYERS.items()},
}


class Average(NamedTuple):
    members: tuple[str, ...]  # names, or patterns of them
    fitted: bool = True  # whether validation rows weigh the members; if not, they weigh the same
    prior: Mapping[str, float] | None = None  # fitted weights are shrunk toward these proportions


HALF_LR = {"trees": 1, "lr": 3, "trees_on_lr": 1, "trees_without_counters": 1}
AVERAGES = {
    "averaged": Average(("trees", "trees_on_lr"), fitted=False),
    "stacked_on_lr": Average(tuple(HALF_LR), prior=HALF_LR),
    "stacked": Average(("trees", "lr")),
    **{name: Average(members) for name, members in legacy.AVERAGES.items()},
}


def _check_recipe(name: str) -> str:
    if name not in (known := ["lr", "trees", *LEARNERS, *AVERAGES]):
        raise ValueError(f"not a recipe; choose from {', '.join(known)}")
    return name


Recipe = Annotated[str, AfterValidator(_check_recipe)]


def fit_recipes(
    names: Sequence[str],
    base: Baselines,
    train: Rows,
    validation: Rows,
    cross_validate: bool,
    executor: Executor = LOCAL,
) -> dict[str, Fit]:
    """Fit these recipes and what they average, unless `base.fits` has them already.

    One that the data cannot support is left out.
    """
    averages = {name: AVERAGES[name] for name in names if name in AVERAGES}
    wanted = {*names, *(member for recipe in averages.values() for member in recipe.members)}

    def fit(name: str) -> Fit | None:
        with suppress(NotEnoughData):
            return LEARNERS[name](base).fit(train, validation, executor)
        return None

    fits = {name: known.scored(validation) for name, known in base.fits.items()}
    new = [name for name in LEARNERS if name in wanted and name not in fits]
    fits |= {n: f for n, f in zip(new, parallel_map(fit, new, "recipes"), strict=True) if f}
    for name, recipe in averages.items():
        fits[name] = _fit_average(recipe, fits, validation, cross_validate)
    return fits


def _fit_average(
    recipe: Average, fits: Mapping[str, Fit], validation: Rows, cross_validate: bool
) -> Fit:
    names = [name for pattern in recipe.members for name in fnmatch.filter(fits, pattern)]
    members = {name: fits[name] for name in names}
    shares = np.array([recipe.prior[name] if recipe.prior else 1 for name in names], float)
    shares /= shares.sum()
    if not recipe.fitted:
        return average(members, shares, validation)
    return stack(members, validation, cross_validate, shares if recipe.prior else None)
