"""Model averaging. A weighted average of log-odds is again one forest and one linear layer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from leafclick.model.predictor import Predictor
from leafclick.schema import Array
from leafclick.training.learner import Fit
from leafclick.training.rows import Rows
from leafclick.trees.forest import TreeEnsemble, joined

FOLDS = 5  # consecutive parts of the validation rows
PRIOR_PRECISION = 30.0  # of a Gaussian on each weight: a standard deviation of 0.18


def average(fits: Mapping[str, Fit], shares: Array, validation: Rows) -> Fit:
    predictors = {name: fit.predictor for name, fit in fits.items()}
    log_odds = shares @ np.array([fit.log_odds for fit in fits.values()])
    predictor = average_predictors(predictors, dict(zip(fits, shares.tolist(), strict=True)))
    return Fit(predictor, log_odds, validation.log_loss(log_odds))


def stack(
    fits: Mapping[str, Fit], validation: Rows, cross_validate: bool, prior: Array | None = None
) -> Fit:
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
    return Fit(stacked.predictor, log_odds, validation.log_loss(log_odds))


def average_predictors(members: Mapping[str, Predictor], shares: Mapping[str, float]) -> Predictor:
    """Weights add up group by group, and leaves forest by forest. Those forests become one.

    The first member has a forest, which stays whatever its share, for the live trainer to learn on.
    """
    first = next(iter(members.values()))
    leaves: dict[TreeEnsemble | None, Array] = {}
    weights: dict[str, Array] = {}
    for name, member in members.items():
        for group, values in member.weights.items():
            if group == "leaves":
                leaves[member.forest] = leaves.get(member.forest, 0) + shares[name] * values
            else:
                weights[group] = weights.get(group, 0) + shares[name] * values
    forests = [f for f, values in leaves.items() if f and (values.any() or f == first.forest)]
    return replace(
        first,
        intercept=sum(shares[name] * member.intercept for name, member in members.items()),
        weights={"leaves": np.concatenate([leaves[forest] for forest in forests]), **weights},
        forest=joined(forests),
        scaler=next((member.scaler for member in members.values() if member.scaler), None),
        recipe={"shares": {name: round(shares[name], 4) for name in members}},
    )


def _best_shares(scores: Array, rows: Rows, prior: Array | None) -> Array:
    n, weights = len(scores), np.ones(len(rows)) if rows.weights is None else rows.weights
    scale = 1000 / rows.log_loss(scores[0])  # the gains at stake are thousandths

    start, precision = (np.full(n, 1 / n), 0.0) if prior is None else (prior, PRIOR_PRECISION)

    def objective(shares: Array) -> tuple[float, Array]:
        log_odds, moved = shares @ scores, shares - start
        residuals = weights * (expit(log_odds) - rows.labels)
        loss = rows.log_loss(log_odds) + precision * moved @ moved / (2 * weights.sum())
        return scale * loss, scale * (scores @ residuals + precision * moved) / weights.sum()

    add_up = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    found = minimize(objective, start, jac=True, bounds=[(0, 1)] * n, constraints=add_up)
    return np.where(found.x > 1e-6, found.x, 0)
