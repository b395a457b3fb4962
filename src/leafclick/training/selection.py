"""Choosing `best` among the recipes, on validation rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from leafclick.evaluation.metrics import log_losses
from leafclick.schema import Frozen, NotEnoughData
from leafclick.training.averaging import average
from leafclick.training.learner import Fit
from leafclick.training.recipes import Recipe
from leafclick.training.rows import Rows

BLOCKS = 50  # of consecutive validation rows; slates and sessions make rows themselves dependent


class BestConfig(Frozen, frozen=True):
    recipes: tuple[Recipe, ...] = Field(min_length=1)  # in order of preference
    cross_validate: bool
    trees: dict[Recipe, dict[str, Any]]  # the changes to `trees` of each that grows its own


def choose_best(config: BestConfig, fits: Mapping[str, Fit], validation: Rows) -> Fit:
    """The recipe with the lowest loss or, with `cross_validate`, the first that is within one
    standard error of it."""
    names = [name for name in config.recipes if name in fits]
    if not names:
        raise NotEnoughData("None of best.recipes can be fitted on this log. Add lr or trees.")
    name = min(names, key=lambda name: fits[name].loss)
    if config.cross_validate:
        name = next(other for other in names if _is_close(fits[other], fits[name], validation))
    fit = fits[name]
    if fit.predictor.forest is None:  # `explain` and the live trainer need trees
        fit = average({"trees": fits["trees"], name: fit}, np.array([0.0, 1.0]), validation)
    recipe = {"recipe": name, **fit.predictor.recipe}
    return replace(fit, predictor=replace(fit.predictor, recipe=recipe))


def _is_close(fit: Fit, lowest: Fit, rows: Rows) -> bool:
    ours, theirs = (log_losses(rows.labels, expit(f.log_odds)) for f in (fit, lowest))
    excess = (ours - theirs) * (1 if rows.weights is None else rows.weights)
    blocks = np.bincount(np.arange(len(rows)) * BLOCKS // len(rows), excess)
    return bool(blocks.sum() <= blocks.std() * np.sqrt(len(blocks)))
