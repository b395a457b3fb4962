"""The path to a node of a tree as one condition for each feature, and as a sentence."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.vocabulary import RARE, Vocabulary
from leafclick.model.measures import Measure
from leafclick.trees.forest import ZERO, Test

LISTED = 6  # of a longer list of categories, only the commonest few are named
EXAMPLES = 3
DIGITS = 4  # of a threshold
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


def conditions(path: Steps, features: Sequence[Feature]) -> Conditions:
    by_feature = defaultdict(list)
    for test, left in path:
        by_feature[test.feature].append((test, left))
    return tuple(
        (j, _membership(steps, width) if (width := features[j].width) else _range(steps))
        for j, steps in sorted(by_feature.items())
    )


def describe(
    found: Conditions, measures: Sequence[Measure], vocabularies: Sequence[Vocabulary]
) -> str:
    """For example, "device is phone or tablet, and position is above 1.5"."""
    clauses = []
    for j, condition in found:
        if isinstance(condition, Range):
            clauses.append(_range_in_words(condition, measures[j]))
        else:
            vocabulary = vocabularies[j] if j < len(vocabularies) else None
            clauses.append(f"{measures[j].name} is {_membership_in_words(condition, vocabulary)}")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return ", ".join(clauses) or "every row"


def _range(steps: Steps) -> Range:
    above = max((test.threshold for test, left in steps if not left), default=-np.inf)
    at_most = min((test.threshold for test, left in steps if left), default=np.inf)
    goes_missing = any(test.saw_missing for test, _ in steps)
    takes_missing = all(test.missing_left == left for test, left in steps)
    return Range(above, at_most, goes_missing and takes_missing)


def _membership(steps: Steps, width: int) -> Membership:
    """The codes that reach the leaf or, if they are fewer, those that do not."""
    inside = set(range(width))
    for test, left in steps:
        codes = set(test.categories or ())
        inside = inside & codes if left else inside - codes
    if 2 * len(inside) <= width:
        return Membership(tuple(sorted(inside)), True)
    return Membership(tuple(sorted(set(range(width)) - inside)), False)


def _range_in_words(bounds: Range, measure: Measure) -> str:
    assert measure.write
    if bounds.above >= min(bounds.at_most, ANY_NUMBER):
        return f"{measure.name} is {measure.missing}"
    limits = []
    sides = [(bounds.above, "above", "at least"), (bounds.at_most, "at most", "below")]
    for bound, usually, just_below_zero in sides:
        if -2 * ZERO < bound < 0:  # LightGBM's threshold between zero and the negative numbers
            limits.append(f"{just_below_zero} {measure.write(0, DIGITS)}")
        elif abs(bound) < ANY_NUMBER:
            limits.append(f"{usually} {measure.write(bound, DIGITS)}")
    or_missing = f" or {measure.missing}" if bounds.or_missing else ""
    if measure.yes_no and limits:
        yes, no = measure.yes_no
        return (yes if bounds.above >= 0 else no) + (" or is missing" if or_missing else "")
    return f"{measure.name} is {' but '.join(limits) or 'known'}{or_missing}"


def _membership_in_words(members: Membership, vocabulary: Vocabulary | None) -> str:
    """The one category with no vocabulary is the hour of day."""
    names = list(map(vocabulary.describe, members.codes)) if vocabulary else _spans(members.codes)
    if vocabulary and len(names) > LISTED:
        commonest = [vocabulary.describe(code) for code in members.codes if code > RARE][:EXAMPLES]
        how_many = "one" if members.inside else "none"
        return f"{how_many} of {len(names):,} values (such as {', '.join(commonest)})"
    if members.inside:
        return " or ".join(names)
    return f"neither {' nor '.join(names)}" if names[1:] else f"not {''.join(names)}"


def _spans(hours: Sequence[int]) -> list[str]:
    """Consecutive hours together.

    >>> _spans([0, 1, 2, 7, 22, 23])
    ['0 to 2', '7', '22 to 23']
    """
    runs = groupby(enumerate(hours), key=lambda pair: pair[1] - pair[0])
    spans = ([hour for _, hour in run] for _, run in runs)
    return [f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]) for span in spans]
