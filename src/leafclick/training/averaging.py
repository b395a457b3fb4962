"""Stacking (Wolpert, 1992; Breiman, 1996): an average of models, weighted on validation rows."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from leafclick.model.ensemble import Ensemble
from leafclick.schema import Array
from leafclick.training.learner import Fit
from leafclick.training.rows import Rows

FOLDS = 5  # consecutive parts of the validation rows
PRIOR_PRECISION = 30.0  # of a Gaussian on each weight: a standard deviation of 0.18
NO_SHARE = 1e-6  # the optimizer's way of saying zero


def average(fits: Mapping[str, Fit], shares: Array, validation: Rows) -> Fit[Ensemble]:
    members = {name: fit.predictor for name, fit in fits.items()}
    ensemble = Ensemble(members, dict(zip(fits, shares.tolist(), strict=True)))
    log_odds = shares @ np.array([fit.log_odds for fit in fits.values()])
    return Fit(ensemble).scored(validation, log_odds)


def stack(
    fits: Mapping[str, Fit], validation: Rows, cross_validate: bool, prior: Array | None = None
) -> Fit[Ensemble]:
    """The average whose weights do best on the validation rows.

    They add up to one and bring no intercept: anything freer would recalibrate the model on those
    rows, which the baselines do not get to do. With `cross_validate`, the fit's validation scores
    come from weights that were fitted on other validation rows, so it competes fairly.
    They stay near those of `prior`, if there is one, unless many rows say otherwise.
    """
    scores = np.array([fit.log_odds for fit in fits.values()])
    stacked = average(fits, _best_shares(scores, validation, prior), validation)
    if not cross_validate:
        return stacked
    fold, log_odds = np.arange(len(validation)) * FOLDS // len(validation), stacked.log_odds.copy()
    for k in np.unique(fold):
        rest = np.flatnonzero(fold != k)
        shares = _best_shares(scores[:, rest], validation[rest], prior)
        log_odds[fold == k] = shares @ scores[:, fold == k]
    return stacked.scored(validation, log_odds)


def _best_shares(scores: Array, rows: Rows, prior: Array | None) -> Array:
    """`scores` has a row of log-odds for each member."""
    members = len(scores)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    scale = 1000 / rows.log_loss(scores[0])  # the gains at stake are thousandths
    start = np.full(members, 1 / members) if prior is None else prior
    precision = 0.0 if prior is None else PRIOR_PRECISION

    def objective(shares: Array) -> tuple[float, Array]:
        log_odds, moved = shares @ scores, shares - start
        residuals = weights * (expit(log_odds) - rows.labels)
        loss = rows.log_loss(log_odds) + precision * moved @ moved / (2 * weights.sum())
        return scale * loss, scale * (scores @ residuals + precision * moved) / weights.sum()

    add_up = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    found = minimize(objective, start, jac=True, bounds=[(0, 1)] * members, constraints=add_up)
    return np.where(found.x > NO_SHARE, found.x, 0)
