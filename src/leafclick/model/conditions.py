"""The path to a leaf as one condition for each feature, and as a sentence."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.featurizer import Featurizer
from leafclick.trees.forest import Test

LISTED = 3  # a longer list of categories is counted, not read out
ANY_NUMBER = 1e300  # LightGBM's threshold between every number and a missing one


class Range(NamedTuple):
    above: float
    at_most: float
    or_missing: bool


class Membership(NamedTuple):
    codes: tuple[int, ...]
    inside: bool


Steps = list[tuple[Test, bool]]  # each test, and whether the path goes left at it
Conditions = tuple[tuple[int, Range | Membership], ...]  # by feature


def conditions(path: Steps, featurizer: Featurizer) -> Conditions:
    by_feature = defaultdict(list)
    for test, left in path:
        by_feature[test.feature].append((test, left))
    return tuple(
        (j, _membership(steps, width) if (width := featurizer.features[j].width) else _range(steps))
        for j, steps in sorted(by_feature.items())
    )


def describe(found: Conditions, featurizer: Featurizer) -> str:
    """For example, "device is phone, position is above 1.5, and ad is one of 17 values"."""
    clauses = []
    for j, condition in found:
        feature = featurizer.features[j]
        name = _name(feature)
        if isinstance(condition, Range):
            verb = "are" if (feature.group, feature.kind) == ("historical", "count") else "is"
            clauses.append(f"{name} {verb} {_range_in_words(condition, feature)}")
        else:
            clauses.append(f"{name} is {_membership_in_words(condition, j, featurizer)}")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return ", ".join(clauses) or "every row"


def _name(feature: Feature) -> str:
    entity, _, measure = feature.name.rpartition(": ")
    if feature.group == "contextual" or not entity:
        return feature.name
    measure, _, detail = measure.partition(", ")
    return f"the {measure} of {entity}" + (f" ({detail})" if detail else "")


def _range(steps: Steps) -> Range:
    above = max((test.threshold for test, left in steps if not left), default=-np.inf)
    at_most = min((test.threshold for test, left in steps if left), default=np.inf)
    learned = any(test.missing_left != test.zero_left for test, _ in steps)
    return Range(above, at_most, learned and all(test.missing_left == left for test, left in steps))


def _membership(steps: Steps, width: int) -> Membership:
    """The codes that reach the leaf or, if they are fewer, those that do not."""
    inside = set(range(width))
    for test, left in steps:
        codes = set(test.categories or ())
        inside = inside & codes if left else inside - codes
    if 2 * len(inside) <= width:
        return Membership(tuple(sorted(inside)), True)
    return Membership(tuple(sorted(set(range(width)) - inside)), False)


def _range_in_words(bounds: Range, feature: Feature) -> str:
    if bounds.above >= min(bounds.at_most, ANY_NUMBER):
        return "missing"
    limits = [
        f"{word} {_number(bound, feature)}"
        for word, bound in (("above", bounds.above), ("at most", bounds.at_most))
        if abs(bound) < ANY_NUMBER
    ]
    return (" but ".join(limits) or "present") + (" or missing" if bounds.or_missing else "")


def _number(value: float, feature: Feature) -> str:
    value = 0 if abs(value) < 1e-30 else value  # LightGBM's threshold just beside zero
    if (feature.group, feature.kind) == ("historical", "number"):  # log-odds and the like
        return f"{round(value, 3) + 0:g}"
    if feature.kind == "rate":
        return f"{100 * value:.3g}%"
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.5g}"


def _membership_in_words(members: Membership, j: int, featurizer: Featurizer) -> str:
    codes, vocabularies = members.codes, featurizer.vocabularies
    if len(codes) > LISTED:
        return f"{'one' if members.inside else 'none'} of {len(codes):,} values"
    names = list(map(vocabularies[j].describe if j < len(vocabularies) else str, codes))
    if members.inside:
        return " or ".join(names)
    return f"neither {' nor '.join(names)}" if names[1:] else f"not {''.join(names)}"
