"""The leaves that matter most, as rules a person can read."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from leafclick.features.featurizer import Featurizer
from leafclick.model.predictor import Predictor
from leafclick.schema import Array
from leafclick.storage import chunks
from leafclick.trees.forest import Test

LISTED = 6  # categories named in a condition


@dataclass(frozen=True)
class Rule:
    rule: str
    support: float  # the share of training rows that it covers
    click_rate: float
    weight: float  # added to the score of those rows, against the average row


def with_leaf_counts(predictor: Predictor, matrix: Array, labels: Array) -> Predictor:
    """Note how many of these rows, and how many clicks, land in each leaf."""
    assert predictor.forest is not None
    widths = predictor.forest.widths
    by_label = np.zeros((widths.sum(), 2), np.int64)
    for rows in chunks(len(matrix)):
        codes = predictor.encoder.encode(matrix[rows])
        for counts, leaves in zip(np.split(by_label, widths.cumsum()[:-1]), codes.T, strict=True):
            counts[:, 0] += np.bincount(leaves, minlength=len(counts))
            counts[:, 1] += np.bincount(leaves[labels[rows] == 1], minlength=len(counts))
    return replace(predictor, leaf_counts=by_label)


def rules(predictor: Predictor, featurizer: Featurizer, top: int) -> list[Rule]:
    """Rank by support times squared weight: how much of the score's variance a rule makes.

    Leaves of different trees that have the same conditions are one rule, and their weights add.
    """
    assert predictor.forest is not None and predictor.leaf_counts is not None
    forest, found = predictor.forest, dict[str, Rule]()
    by_tree = np.split(np.arange(forest.widths.sum()), forest.widths.cumsum()[:-1])
    for tree, leaves in enumerate(by_tree):
        (rows, clicks), weights = (
            predictor.leaf_counts[leaves].T,
            predictor.weights["leaves"][leaves],
        )
        weights = weights - np.average(weights, weights=rows)
        for leaf in np.flatnonzero(rows).tolist():
            text = _describe(forest.path(tree, leaf), featurizer)
            weight = weights[leaf] + (found[text].weight if text in found else 0)
            found[text] = Rule(text, rows[leaf] / rows.sum(), clicks[leaf] / rows[leaf], weight)
    return sorted(found.values(), key=lambda rule: -rule.support * rule.weight**2)[:top]


def _describe(path: list[tuple[Test, bool]], featurizer: Featurizer) -> str:
    by_feature = defaultdict(list)
    for test, left in path:
        by_feature[test.feature].append((test, left))
    conditions = []
    for j, steps in sorted(by_feature.items()):
        numeric = steps[0][0].categories is None
        condition = _range(steps) if numeric else _membership(steps, j, featurizer)
        conditions.append(f"[{featurizer.features[j].name}] {condition}")
    return " and ".join(conditions) or "every row"


def _range(steps: list[tuple[Test, bool]]) -> str:
    low = max((test.threshold for test, left in steps if not left), default=-np.inf)
    high = min((test.threshold for test, left in steps if left), default=np.inf)
    if low >= high or low >= 1e300:  # LightGBM's threshold between every number and none
        return "is missing"
    low, high = (0 if abs(bound) < 1e-30 else bound for bound in (low, high))
    if high >= 1e300:
        text = f"> {low:.4g}" if low > -np.inf else "is present"
    else:
        text = f"in ({low:.4g}, {high:.4g}]" if low > -np.inf else f"<= {high:.4g}"
    learned = any(test.missing_left != test.zero_left for test, _ in steps)
    missing_too = all(test.missing_left == left for test, left in steps)
    return text + (" or missing" if learned and missing_too else "")


def _membership(steps: list[tuple[Test, bool]], feature: int, featurizer: Featurizer) -> str:
    everything = range(featurizer.features[feature].width)
    inside = [set(test.categories or ()) for test, left in steps if left]
    outside = {code for test, left in steps if not left for code in test.categories or ()}
    codes = sorted(set(everything).intersection(*inside) - outside if inside else outside)
    vocabularies = featurizer.vocabularies
    describe = vocabularies[feature].describe if feature < len(vocabularies) else str
    more = f" and {len(codes) - LISTED} more" if len(codes) > LISTED else ""
    return f"{'in' if inside else 'not in'} {{{', '.join(map(describe, codes[:LISTED]))}{more}}}"
