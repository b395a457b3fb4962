"""Choosing `best` among the recipes, on validation rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import expit

from leafclick.evaluation.metrics import log_losses
from leafclick.model.ensemble import Ensemble
from leafclick.schema import Array, Frozen, NotEnoughData
from leafclick.training.averaging import average
from leafclick.training.choices import Tuning
from leafclick.training.learner import Fit
from leafclick.training.recipes import Recipe
from leafclick.training.rows import Rows

BLOCKS = 50  # of consecutive rows; slates and sessions make rows themselves dependent


class BestConfig(Frozen, frozen=True):
    recipes: tuple[Recipe, ...] = Field(min_length=1)  # in order of preference
    cross_validate: bool
    trees: dict[Recipe, dict[str, Any]]  # the changes to `trees` of each that grows its own


def choose_best(
    config: BestConfig, fits: Mapping[str, Fit], validation: Rows
) -> tuple[Fit, Tuning]:
    """The recipe with the lowest loss or, with `cross_validate`, the first that is within one
    standard error of it: the one-standard-error rule of Breiman et al. (1984)."""
    names = [name for name in config.recipes if name in fits]
    if not names:
        raise NotEnoughData("None of best.recipes can be fitted on this log. Add lr or trees.")
    lowest = min((fits[name] for name in names), key=lambda fit: fit.loss)

    def is_good_enough(name: str) -> bool:
        if not config.cross_validate:
            return fits[name] is lowest
        excess = excess_loss(fits[name].log_odds, lowest.log_odds, validation)
        return excess.share <= excess.standard_error

    recipe = next(filter(is_good_enough, names))
    best = fits[recipe]
    if not (isinstance(best.predictor, Ensemble) or best.predictor.has_leaves):
        # Rules and the live trainer need a forest, though it has no weight.
        best = average({"trees": fits["trees"], recipe: best}, np.array([0.0, 1.0]), validation)
    learners = {
        name: fit.choices for name, fit in fits.items() if not isinstance(fit.predictor, Ensemble)
    }
    return best, Tuning(recipe=recipe, shares=shares_of(best) or {recipe: 1.0}, learners=learners)


def shares_of(fit: Fit) -> dict[str, float]:
    """The weight of each member, to four places; none, if the fit is not an average."""
    shares = fit.predictor.shares if isinstance(fit.predictor, Ensemble) else {}
    return {name: round(share, 4) for name, share in shares.items()}


class Excess(NamedTuple):
    """How much higher one log loss is than another, as a share of that other."""

    share: float
    standard_error: float


def excess_loss(log_odds: Array, against: Array, rows: Rows) -> Excess:
    """The error is from the spread between blocks of rows: the method of batch means."""
    ours, theirs = (log_losses(rows.labels, expit(scores)) for scores in (log_odds, against))
    weights = 1 if rows.weights is None else rows.weights
    blocks = np.bincount(np.arange(len(rows)) * BLOCKS // len(rows), (ours - theirs) * weights)
    total = (theirs * weights).sum()
    return Excess(blocks.sum() / total, blocks.std() * np.sqrt(len(blocks)) / total)
