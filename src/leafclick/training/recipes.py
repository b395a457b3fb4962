"""The recipes that `best` is chosen from. A new model family is one entry in `LEARNERS`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, NonNegativeInt

from leafclick.compute import parallel_map
from leafclick.features.history import is_effect
from leafclick.linear.tuning import LinearConfig
from leafclick.model.inputs import GROUPS
from leafclick.model.predictor import Predictor
from leafclick.sampling import SamplingConfig
from leafclick.schema import Array, Frozen, NotEnoughData, parse
from leafclick.training.averaging import average, stack
from leafclick.training.learner import LOCAL, Executor, Fit, Learner
from leafclick.training.linear import Hybrid, Linear
from leafclick.training.rows import Rows
from leafclick.training.trees import Trees
from leafclick.trees.boosting import BoostingConfig


class TrainingConfig(Frozen, frozen=True):
    seed: NonNegativeInt
    sampling: SamplingConfig
    trees: BoostingConfig
    linear: LinearConfig

    def changed(self, changes: Mapping[str, Any], source: str = "params.yaml") -> "TrainingConfig":
        """These settings, with each key of `changes`, such as `trees.l2`, set to its value."""
        values = self.model_dump(include=set(TrainingConfig.model_fields))
        for key, value in changes.items():
            section, _, name = key.partition(".")
            values[section] = values[section] | {name: value} if name else value
        return parse(TrainingConfig, values, source)


@dataclass(frozen=True)
class Baselines:
    """What a recipe builds on: the settings, and the pipeline's `lr`, `trees` and `hybrid`."""

    config: TrainingConfig
    models: Mapping[str, Predictor]
    changes: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # to `trees`, by recipe
    leaves: Array | None = None  # of `trees`

    def trees(self) -> Trees:
        """With the settings that won the tuning of `trees`."""
        return Trees(BoostingConfig(**self.models["trees"].recipe), self.config.seed)

    def own_trees(self, recipe: str) -> Trees:
        """For a recipe that grows a forest of its own."""
        values = self.config.trees.model_dump() | {"tuning": ()} | self.changes.get(recipe, {})
        return Trees(BoostingConfig(**values), self.config.seed)

    def layer(self, groups: tuple[str, ...] = GROUPS, separately: tuple[str, ...] = ()) -> Linear:
        """On the leaves and the features, starting from the penalties of `hybrid` and `lr`."""
        lr, trees, hybrid = (self.models[name] for name in ("lr", "trees", "hybrid"))
        c = lr.recipe["c"] | hybrid.recipe["c"]
        inputs = trees.forest, lr.scaler, groups
        return Linear(self.config.linear, *inputs, separately, c, leaves=self.leaves)


def _with_prior(base: Baselines, share: float, groups: tuple[str, ...] = GROUPS) -> Linear:
    """A prior already holds most of what the leaves know, so they need less freedom around it."""
    layer = base.layer(groups, separately=("leaves",))
    assert layer.c is not None
    return replace(layer, c={**layer.c, "leaves": layer.c["leaves"] / 10}, leaf_prior=share)


def _on_lr(base: Baselines) -> Trees:
    """Boosting from the scores of `lr`, so that the trees learn only what it misses."""
    return replace(base.own_trees("trees_on_lr"), start=base.models["lr"])


def _without_counters(base: Baselines) -> Trees:
    """Where history tells little, its many counters only give the trees noise to fit."""
    features = base.models["trees"].features
    used = (f.kind != "cross" if f.group == "contextual" else is_effect(f) for f in features)
    return replace(base.own_trees("trees_without_counters"), used=tuple(used))


LEARNERS: dict[str, Callable[[Baselines], Learner]] = {  # the slowest first
    "trees_on_lr": _on_lr,
    "trees_without_counters": _without_counters,
    "disjoint_rows": lambda base: Hybrid(base.trees(), Linear(base.config.linear), disjoint=True),
    "all_penalty_per_group": lambda base: base.layer(separately=GROUPS),
    "all_half_prior": partial(_with_prior, share=0.5),
    "all_prior": partial(_with_prior, share=1.0),
    "all_one_penalty": lambda base: replace(base.layer(), c=None),
    "leaves_prior": partial(_with_prior, share=1.0, groups=GROUPS[:1]),
    "with_categories": lambda base: base.layer(GROUPS[:2]),
    "with_ids": lambda base: base.layer(GROUPS[:3]),
    "with_crosses": lambda base: base.layer(GROUPS[:4]),
}


class Average(NamedTuple):
    members: tuple[str, ...]  # `candidate` stands for the forests that lost the tuning of `trees`
    fitted: bool = True  # whether validation rows weigh the members; if not, they weigh the same
    prior: Mapping[str, float] | None = None  # fitted weights are shrunk toward these proportions


HALF_LR = {"trees": 1, "lr": 3, "trees_on_lr": 1, "trees_without_counters": 1}
AVERAGES = {
    "averaged": Average(("trees", "trees_on_lr"), fitted=False),
    "stacked_on_lr": Average(tuple(HALF_LR), prior=HALF_LR),
    "stacked": Average(("trees", "lr")),
    "all_stacked": Average(
        ("trees", "lr", "candidate", "all_penalty_per_group", "all_half_prior", "all_prior")
    ),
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
    """Fit these recipes and what they average, unless `base.models` has them already.

    One that the data cannot support is left out.
    """
    averages = {name: AVERAGES[name] for name in names if name in AVERAGES}
    wanted = {*names, *(member for recipe in averages.values() for member in recipe.members)}

    def fit(name: str) -> Fit | None:
        with suppress(NotEnoughData):
            return LEARNERS[name](base).fit(train, validation, executor)
        return None

    fits = {name: Fit.of(model, validation) for name, model in base.models.items()}
    new = [name for name in LEARNERS if name in wanted and name not in fits]
    fits |= {n: f for n, f in zip(new, parallel_map(fit, new, "recipes"), strict=True) if f}
    for name, (members, fitted, prior) in averages.items():
        chosen = {n: fits[n] for member in members for n in fits if family(n) == member}
        shares = np.array([prior[member] if prior else 1 for member in chosen], float)
        shares /= shares.sum()
        fits[name] = (
            stack(chosen, validation, cross_validate, shares if prior else None)
            if fitted
            else average(chosen, shares, validation)
        )
    return fits


def family(name: str) -> str:
    """
    >>> family("candidate_2"), family("all_prior")
    ('candidate', 'all_prior')
    """
    return name.rstrip("_0123456789")
