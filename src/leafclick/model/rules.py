"""The leaves that matter most, as rules a person can read."""

from dataclasses import dataclass, replace

import numpy as np

from leafclick.features.featurizer import Featurizer
from leafclick.model.conditions import Conditions, conditions, describe
from leafclick.model.predictor import Predictor
from leafclick.schema import Array, InputError
from leafclick.storage import chunks


@dataclass(frozen=True)
class Rule:
    rule: str
    support: float  # the share of training rows that it covers
    click_rate: float
    weight: float  # added to the score of those rows, against the average row


def with_leaf_counts(
    model: Predictor, matrix: Array, labels: Array, weights: Array | None = None
) -> Predictor:
    """Note how many of these impressions, and how many clicks, land in each leaf."""
    if not model.has_leaves:
        return model
    predictor = model.on_leaves("count in")
    widths = predictor.trees.widths
    totals = np.zeros((widths.sum(), 2))
    weights = np.ones(len(labels)) if weights is None else weights
    for rows in chunks(len(matrix)):
        codes, clicked = predictor.encoder.encode(matrix[rows]), np.flatnonzero(labels[rows])
        clicks = (weights[rows] * labels[rows])[clicked]
        for counts, leaves in zip(np.split(totals, widths.cumsum()[:-1]), codes.T, strict=True):
            counts[:, 0] += np.bincount(leaves, weights[rows], len(counts))
            counts[:, 1] += np.bincount(leaves[clicked], clicks, len(counts))
    return replace(predictor, leaf_counts=totals)


def rules(model: Predictor, featurizer: Featurizer, top: int) -> list[Rule]:
    """Rank by support times squared weight: how much of the score's variance a rule makes.

    Leaves of different trees that have the same conditions are one rule, and their weights add.
    A model that gives its trees no weight is described by the trees' own values.
    """
    predictor = model.on_leaves("read rules from")
    if predictor.leaf_counts is None:
        raise InputError("This model has no counts of its leaves. Use one that the pipeline saved.")
    forest, found = predictor.trees, dict[Conditions, Rule]()
    by_tree = np.split(np.arange(forest.widths.sum()), forest.widths.cumsum()[:-1])
    values = predictor.weights["leaves"] if predictor.weights["leaves"].any() else forest.values
    for tree, leaves in enumerate(by_tree):
        (rows, clicks), weights = predictor.leaf_counts[leaves].T, values[leaves]
        weights = weights - np.average(weights, weights=rows)
        for leaf in np.flatnonzero(rows).tolist():
            key = conditions(forest.path(tree, leaf), featurizer)
            weight = weights[leaf] + (found[key].weight if key in found else 0)
            text = describe(key, featurizer)
            found[key] = Rule(text, rows[leaf] / rows.sum(), clicks[leaf] / rows[leaf], weight)
    return sorted(found.values(), key=lambda rule: -rule.support * rule.weight**2)[:top]
