"""The groups of rows that the trees single out most, as rules a person can read."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.featurizer import Featurizer
from leafclick.features.slates import compared_by
from leafclick.model.conditions import LISTED, Conditions, Membership, Range, conditions, describe
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.measures import Measure, Origin, measures
from leafclick.model.predictor import Predictor
from leafclick.schema import Array, InputError
from leafclick.storage import chunks

MOST_CONDITIONS = 3
NEAR_ZERO = 0.01
# What a rule's strength is multiplied by, for each of its conditions.
PREFERENCE = {Origin.COLUMN: 1.0, Origin.HISTORY: 0.2, Origin.POOLED: 0.02}
LONG_LIST = 0.02  # the same, for a condition on more categories than are named
ALIKE = 0.6  # the least that near-duplicates have in common: of their sizes, and their categories


@dataclass(frozen=True)
class Rule:
    rule: str
    support: float  # the share of training rows that it covers
    click_rate: float  # of those rows
    weight: float  # what it and its near-duplicates add to the score, against the average row


class Node(NamedTuple):
    """A leaf or a branch of a tree."""

    conditions: Conditions
    support: float
    click_rate: float
    weight: float  # the mean of its rows' leaves, less that of the whole tree

    @property
    def strength(self) -> float:
        """How much of the score's variance it makes."""
        return self.support * self.weight**2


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
    """The strongest short rules, with a preference for those on the log's own columns.

    A rule whose click rate goes against its weight only corrects the rest of the model, and is
    left out.
    """
    predictor, features = model.on_leaves("read rules from"), featurizer.features
    if predictor.leaf_counts is None:
        raise InputError("This model has no counts of its leaves. Use one that the pipeline saved.")
    rows, clicks = predictor.leaf_counts.sum(axis=0)
    click_rate = clicks / rows
    words = measures(features, featurizer.schema, click_rate)
    readable = [
        node
        for node in _nodes(predictor)
        if len(node.conditions) <= MOST_CONDITIONS
        and all(_can_be_stated(c, features[j], words[j]) for j, c in node.conditions)
    ]
    merged = [n for n in _merged(readable) if n.weight * (n.click_rate - click_rate) > 0]
    merged.sort(key=lambda node: -node.strength * _preference(node, words, featurizer))
    return [
        Rule(describe(found, words, featurizer.vocabularies), support, rate, weight)
        for found, support, rate, weight in islice(_without_repeats(merged, features, words), top)
    ]


def _nodes(predictor: ForestLinear) -> Iterator[Node]:
    """A model that gives its trees no weight is described by the trees' own values."""
    assert predictor.leaf_counts is not None
    forest, features = predictor.trees, predictor.features
    values = predictor.weights["leaves"] if predictor.weights["leaves"].any() else forest.values
    sums = np.column_stack([predictor.leaf_counts, predictor.leaf_counts[:, 0] * values])
    for tree, in_leaves in zip(forest.trees, forest.by_tree(sums), strict=True):
        all_rows, _, all_values = in_leaves.sum(axis=0).tolist()
        totals = np.concatenate([tree.totals(in_leaves), in_leaves]).tolist()
        for path, (rows, clicks, own_values) in zip(tree.paths(), totals, strict=True):
            if path and rows:
                weight = own_values / rows - all_values / all_rows
                yield Node(conditions(path, features), rows / all_rows, clicks / rows, weight)


def _can_be_stated(condition: Range | Membership, feature: Feature, measure: Measure) -> bool:
    """Lifts and effects crowd around zero, where a rounded threshold would pick other rows."""
    if isinstance(condition, Range) and (measure.kind, feature.kind) == ("past_clicks", "number"):
        return min(abs(condition.above), abs(condition.at_most)) > NEAR_ZERO
    return measure.write is not None


def _merged(nodes: Sequence[Node]) -> list[Node]:
    """The strongest of some near-duplicates stands for them all, with their weights added up."""
    by_features: dict[tuple[int, ...], list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: -node.strength):
        kept = by_features[tuple(j for j, _ in node.conditions)]
        for k, stronger in enumerate(kept):
            if _are_alike(node, stronger):
                kept[k] = stronger._replace(weight=stronger.weight + node.weight)
                break
        else:
            kept.append(node)
    return [node for kept in by_features.values() for node in kept]


def _are_alike(one: Node, other: Node) -> bool:
    """For nodes with conditions on the same features."""
    smaller, larger = sorted([one.support, other.support])
    pairs = zip(one.conditions, other.conditions, strict=True)
    return smaller >= ALIKE * larger and all(_overlap(a, b) for (_, a), (_, b) in pairs)


def _overlap(one: Range | Membership, other: Range | Membership) -> bool:
    if isinstance(one, Membership) and isinstance(other, Membership):
        shared, either = set(one.codes) & set(other.codes), {*one.codes, *other.codes}
        return one.inside == other.inside and len(shared) >= ALIKE * len(either)
    assert isinstance(one, Range) and isinstance(other, Range)
    same_sides = (np.isinf(one[:2]) == np.isinf(other[:2])).all()
    intersect = max(one.above, other.above) < min(one.at_most, other.at_most)
    return one == other or (bool(same_sides) and intersect)


def _without_repeats(
    nodes: Sequence[Node], features: Sequence[Feature], words: Sequence[Measure]
) -> Iterator[Node]:
    """Each set of columns gets one rule. A rule is also taken to repeat an earlier one if they have
    a column in common, and about the same support and click rate."""
    columns = [(compared_by(feature, features) or feature).columns for feature in features]
    kept: dict[frozenset[tuple[str, ...]], Node] = {}
    for node in nodes:
        about = frozenset(columns[j] for j, _ in node.conditions)
        on_every_column = any(words[j].origin == Origin.POOLED for j, _ in node.conditions)
        related = [other for its, other in kept.items() if on_every_column or about & its]
        if about not in kept and not any(_look_alike(node, other) for other in related):
            kept[about] = node
            yield node


def _look_alike(one: Node, other: Node) -> bool:
    return (
        one.weight * other.weight > 0
        and math.isclose(one.support, other.support, rel_tol=0.25)
        and math.isclose(one.click_rate, other.click_rate, rel_tol=0.15)
    )


def _preference(node: Node, words: Sequence[Measure], featurizer: Featurizer) -> float:
    preference = 1.0
    for j, condition in node.conditions:
        preference *= PREFERENCE[words[j].origin]
        has_names = j < len(featurizer.vocabularies)  # hours are written as spans
        if has_names and isinstance(condition, Membership) and len(condition.codes) > LISTED:
            preference *= LONG_LIST
    return preference
