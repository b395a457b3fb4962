"""Ways to put a linear layer on a forest, beyond the paper's. Validation rows choose `best`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from leafclick.compute import parallel_map
from leafclick.linear.tuning import LinearConfig
from leafclick.model.inputs import GROUPS, Inputs
from leafclick.model.layer import Fitted, Layers, fit_hybrid
from leafclick.model.predictor import Predictor
from leafclick.model.task import Task, best_forest
from leafclick.schema import Array
from leafclick.trees.boosting import BoostingConfig
from leafclick.trees.forest import TreeEnsemble, joined

Recipe = Literal[
    "disjoint_rows",
    "leaves_prior",
    "with_categories",
    "with_ids",
    "with_crosses",
    "all_one_penalty",
    "all_penalty_per_group",
    "all_prior",
    "all_half_prior",
    "stacked",
    "all_stacked",
]


def fit_recipes(
    task: Task, baselines: dict[str, Fitted], leaves: Array, penalties: LinearConfig
) -> dict[str, Fitted]:
    """Fit every recipe. `baselines` holds `lr`, `trees` and `hybrid`, whose penalties are the
    starting point of each search, and the forests that lost to `trees` in its tuning."""
    lr, trees, hybrid = (baselines[name].predictor for name in ("lr", "trees", "hybrid"))
    layer = partial(
        Layers(task, Inputs(task.features, trees.forest, lr.scaler), leaves).tuned, penalties
    )
    start, boosted = lr.recipe["c"] | hybrid.recipe["c"], trees.weights["leaves"]
    # A prior already holds most of what the leaves know, so they need less freedom around it.
    with_prior = partial(
        layer, separately=["leaves"], start=start | {"leaves": start["leaves"] / 10}
    )
    recipes: dict[Recipe, Callable[[], Fitted]] = {
        "disjoint_rows": partial(_disjoint, task, BoostingConfig(**trees.recipe), penalties),
        "all_penalty_per_group": partial(layer, separately=GROUPS, start=start),
        "all_half_prior": partial(with_prior, leaf_prior=boosted / 2),
        "all_prior": partial(with_prior, leaf_prior=boosted),
        "all_one_penalty": layer,
        "leaves_prior": partial(with_prior, ["leaves"], leaf_prior=boosted),
        "with_categories": partial(layer, ["leaves", "categories"], start=start),
        "with_ids": partial(layer, ["leaves", "categories", "ids"], start=start),
        "with_crosses": partial(layer, ["leaves", "categories", "ids", "crosses"], start=start),
    }
    if np.bincount(task.labels[task.train]).min() < 2:  # each half needs both labels
        del recipes["disjoint_rows"]
    fitted = parallel_map(lambda fit: fit(), recipes.values(), "recipes")
    fits: dict[str, Fitted] = dict(zip(recipes, fitted, strict=True))
    joint = {name: fits[name] for name in ("all_penalty_per_group", "all_half_prior", "all_prior")}
    pair = {name: baselines[name] for name in ("trees", "lr")}
    everything = {name: fit for name, fit in baselines.items() if name != "hybrid"} | joint
    return fits | {"stacked": stack(task, pair), "all_stacked": stack(task, everything)}


def _disjoint(task: Task, boosting: BoostingConfig, penalties: LinearConfig) -> Fitted:
    """Trees on one half of the rows and LR on the other, so that LR meets unfitted leaves."""
    by_label = task.train[np.argsort(task.labels[task.train], kind="stable")]
    for_trees, for_lr = (replace(task, train=np.sort(by_label[k::2])) for k in (0, 1))
    return fit_hybrid(for_lr, best_forest(for_trees, boosting).forest, penalties)


def stack(task: Task, fits: dict[str, Fitted]) -> Fitted:
    """The weighted average of log-odds that does best on validation rows, as one linear layer.

    The shares add up to one and bring no intercept of their own. Anything freer would recalibrate
    the model on the validation rows, which the baselines do not get to do.
    """
    scores = np.array([fit.validation_score for fit in fits.values()])
    shares = _best_shares(task, scores)
    averaged = _average([fit.predictor for fit in fits.values()], shares)
    recipe = {"shares": dict(zip(fits, shares.round(4).tolist(), strict=True))}
    score = shares @ scores
    return Fitted(replace(averaged, recipe=recipe), score, task.validation_loss(score))


def _average(predictors: list[Predictor], shares: Array) -> Predictor:
    """Weights add up group by group, and leaves forest by forest. Those forests become one."""
    leaves: dict[TreeEnsemble | None, Array] = {}
    weights: dict[str, Array] = {}
    for predictor, share in zip(predictors, shares, strict=True):
        for group, values in predictor.weights.items():
            if group == "leaves":
                leaves[predictor.forest] = leaves.get(predictor.forest, 0) + share * values
            else:
                weights[group] = weights.get(group, 0) + share * values
    forests = [
        f for f, values in leaves.items() if f and (values.any() or f == predictors[0].forest)
    ]
    return replace(
        predictors[0],
        intercept=float(shares @ [predictor.intercept for predictor in predictors]),
        weights={"leaves": np.concatenate([leaves[forest] for forest in forests]), **weights},
        forest=joined(forests),
        scaler=next((predictor.scaler for predictor in predictors if predictor.scaler), None),
    )


def _best_shares(task: Task, scores: Array) -> Array:
    labels, n = task.labels[task.validation], len(scores)
    scale = 1000 / task.validation_loss(scores[0])  # the gains at stake are thousandths

    def objective(shares: Array) -> tuple[float, Array]:
        score = shares @ scores
        residuals = expit(score + np.log(task.negative_rate)) - labels
        return scale * task.validation_loss(score), scale * scores @ residuals / len(labels)

    add_up = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    found = minimize(
        objective, np.full(n, 1 / n), jac=True, bounds=[(0, 1)] * n, constraints=add_up
    )
    return np.where(found.x > 1e-6, found.x, 0)


def choose_best(fits: dict[str, Fitted]) -> Fitted:
    name = min(fits, key=lambda name: fits[name].loss)
    predictor = fits[name].predictor
    return replace(
        fits[name], predictor=replace(predictor, recipe={"recipe": name, **predictor.recipe})
    )
