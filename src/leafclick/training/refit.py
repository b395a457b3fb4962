"""Refitting tuned models on more rows, with every choice left as the tuning made it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from leafclick.compute import parallel_map
from leafclick.features.scaling import fit_scaler
from leafclick.linear.batch import EXACT
from leafclick.model.predictor import Predictor
from leafclick.training.averaging import average_predictors
from leafclick.training.learner import LOCAL, Executor, Learner
from leafclick.training.linear import Linear, plain
from leafclick.training.recipes import LEARNERS, Baselines, TrainingConfig, family
from leafclick.training.rows import Rows
from leafclick.training.trees import Trees

INDEPENDENT = ("trees", "candidate", "lr")  # need no other refitted model


def refit(
    names: Sequence[str],
    tuned: Mapping[str, Predictor],
    rows: Rows,
    config: TrainingConfig,
    executor: Executor = LOCAL,
    done: Mapping[str, Predictor] | None = None,
) -> dict[str, Predictor]:
    """The models of these names on `rows`, which are not sampled yet.

    `tuned` has them and the models that they build on. `done` has any that are refitted already.
    """
    sample, models = rows.sampled(config.sampling, config.seed), dict(done or {})
    needed = ["trees", "lr", *(part for name in names for part in _parts(name, tuned))]

    def fit(name: str) -> Predictor:
        learner = _learner(name, Baselines(config, {**tuned, **models}), rows)
        fitted = learner.with_choices(tuned[name]).fit(sample, None, executor).predictor
        return replace(fitted, recipe=tuned[name].recipe)

    for independent in (True, False):
        wave = [n for n in dict.fromkeys(needed) if (family(n) in INDEPENDENT) == independent]
        wave = [name for name in wave if name not in models]
        models |= zip(wave, parallel_map(fit, wave, "refits"), strict=True)
    return {name: _assemble(name, tuned, models) for name in names}


def _parts(name: str, tuned: Mapping[str, Predictor]) -> dict[str, float]:
    """The learners that a model is made of, each with its share."""
    recipe = tuned[name].recipe
    shares = recipe.get("shares", {recipe.get("recipe", name): 1.0})
    total = sum(shares.values())
    return {part: share / total for part, share in shares.items() if share or part == "trees"}


def _assemble(
    name: str, tuned: Mapping[str, Predictor], models: Mapping[str, Predictor]
) -> Predictor:
    shares = _parts(name, tuned)
    members = {part: models[part] for part in shares}
    whole = average_predictors(members, shares) if len(shares) > 1 else models[next(iter(shares))]
    return replace(whole, recipe=tuned[name].recipe)


def _learner(name: str, base: Baselines, rows: Rows) -> Learner:
    linear = base.config.linear
    if name == "lr":
        variant = base.models["lr"].recipe["normalization"]
        scaler = fit_scaler(rows.matrix, rows.features, variant, linear.clip_outliers)
        return plain(linear, scaler, EXACT)
    if name == "hybrid":
        return Linear(linear, base.models["trees"].forest, tolerance=EXACT)
    return LEARNERS[name](base) if name in LEARNERS else Trees(base.config.trees, base.config.seed)
