"""The log's columns ranked by their contributions, and the pattern that each one's follow.

A pattern puts rows into a few groups, by the column's own value or by a feature of its history.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.featurizer import Featurizer
from leafclick.features.vocabulary import FIRST, Vocabulary
from leafclick.model.explanation import Explainer
from leafclick.model.measures import Kind, Measure, Origin, measures
from leafclick.model.terms import logistic
from leafclick.schema import Array

RANGES = 5  # of a number
DIGITS = 3  # of their ends
HOURS = 3  # in a group of the hour of day
FEW_CATEGORIES = 20  # with more, such as ids, a pattern in their history says more than a few names
FEWEST_ROWS = 15  # in a group, of those that were explained
WORDS = 5  # of a text column, at each end
FEWEST_TEXTS = 5  # distinct ones that a word must be in
CLEAR = 3  # standard errors from the mean, for a word to be named
WEAKEST = 0.15  # the share of the contributions' variance that a pattern must account for
# That share is multiplied by these, so that the pattern that is easier to read wins a close call.
FLAGS, OWN_VALUE, PLAIN_COUNTER, OTHER = 1.2, 1.0, 0.8, 0.5


class Sample(NamedTuple):
    matrix: Array
    labels: Array
    weights: Array


@dataclass(frozen=True)
class Group:
    label: str
    share: float  # of the rows
    rate: float  # the click rate that the model would predict if every row had its contribution
    observed: float  # the click rate of its rows, whatever their other columns
    is_range: bool  # whether it is one of a number's ranges, which are in ascending order


@dataclass(frozen=True)
class Pattern:
    kind: Kind | None  # of the measure; None for categories
    measure: str  # what the groups differ in
    groups: list[Group]


@dataclass(frozen=True)
class Influence:
    column: str
    influence: float  # the mean distance of its contributions from their mean, in log-odds
    pattern: Pattern | None
    words: dict[str, list[str]]  # of a text: those that go with "more" clicks, and with "fewer"


class Grouping(NamedTuple):
    kind: Kind | None  # of the measure; None for categories
    measure: str
    labels: Sequence[str]
    members: Callable[[Array], Array]  # from a matrix to a (rows, groups) mask
    ranges: int = 0  # how many of the first groups are ranges
    preference: float = OWN_VALUE


def ranked_columns(
    explainer: Explainer,
    explained: Sample,
    contributions: Array,
    texts: Mapping[str, Sequence[str]],
    observed: Sample,
) -> list[Influence]:
    """The most influential first. `contributions`, and each text column's `texts`, are those of
    the rows `explained`. Observed click rates cost less, and so come from more rows."""
    featurizer = explainer.featurizer
    words = measures(featurizer.features, featurizer.schema, explainer.click_rate)
    mean = partial(np.average, weights=explained.weights)
    log_odds, found = contributions.sum(axis=1), []
    for k, name in enumerate(explainer.names[:-1]):
        own, features = contributions[:, k], np.flatnonzero(explainer.feature_sources == k).tolist()
        groupings = _groupings(features, featurizer, words, explained.matrix)
        best = _best(groupings, explained, own) if np.ptp(own) > 1e-9 else None
        pattern = best and _pattern(best, explained, own, log_odds - own, observed)
        telling = telling_words(texts[name], own) if name in texts else {}
        found.append(Influence(name, float(mean(np.abs(own - mean(own)))), pattern, telling))
    return sorted(found, key=lambda column: -column.influence)


def telling_words(texts: Sequence[str], contributions: Array) -> dict[str, list[str]]:
    """The words whose texts have clearly higher or lower contributions than the rest. A text
    counts once, or every word of one that is often shown would seem to matter."""
    distinct, text_of_row = np.unique(np.array(texts, object), return_inverse=True)
    means = np.bincount(text_of_row, contributions) / np.bincount(text_of_row)
    by_word = defaultdict(list)
    for text, distance in zip(distinct, means - means.mean(), strict=True):
        for word in dict.fromkeys(text.split()):
            by_word[word].append(distance)
    # A sum of n distances, over the root of n, has the spread of one if the word is of no account.
    sums = {w: sum(d) / np.sqrt(len(d)) for w, d in by_word.items() if len(d) >= FEWEST_TEXTS}
    strongest, chance = sorted(sums, key=lambda word: -abs(sums[word])), CLEAR * means.std()
    more = [word for word in strongest if sums[word] > chance]
    fewer = [word for word in strongest if sums[word] < -chance]
    return {side: words[:WORDS] for side, words in [("more", more), ("fewer", fewer)] if words}


def _best(groupings: Iterator[Grouping], rows: Sample, contributions: Array) -> Grouping | None:
    fits = [(_r_squared(g.members(rows.matrix), contributions, rows.weights), g) for g in groupings]
    scored = [(fit * g.preference, g) for fit, g in fits if fit >= WEAKEST]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _r_squared(members: Array, values: Array, weights: Array) -> float:
    """Adjusted for the number of groups."""
    rows, groups = members.shape
    if (members.sum(axis=0) >= FEWEST_ROWS).sum() < 2:
        return 0.0
    scale = np.sqrt(weights)
    x = np.column_stack([np.ones(rows), members]) * scale[:, None]
    y = (values - np.average(values, weights=weights)) * scale
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    return float(1 - (residuals @ residuals) / (y @ y) * rows / (rows - groups))


def _pattern(
    grouping: Grouping, explained: Sample, own: Array, others: Array, observed: Sample
) -> Pattern:
    """`own` are the column's contributions, and `others` the rest of each row's log-odds."""
    in_explained, in_observed = (grouping.members(s.matrix).T for s in (explained, observed))
    groups = []
    for k, (label, few, many) in enumerate(
        zip(grouping.labels, in_explained, in_observed, strict=True)
    ):
        if few.sum() >= FEWEST_ROWS:
            contribution = float(np.average(own[few], weights=explained.weights[few]))
            group = Group(
                label,
                share=float(observed.weights[many].sum() / observed.weights.sum()),
                rate=float(np.average(logistic(others, contribution), weights=explained.weights)),
                observed=float(np.average(observed.labels[many], weights=observed.weights[many])),
                is_range=k < grouping.ranges,
            )
            groups.append(group)
    return Pattern(grouping.kind, grouping.measure, groups)


def _groupings(
    own: Sequence[int], featurizer: Featurizer, words: Sequence[Measure], matrix: Array
) -> Iterator[Grouping]:
    """The ways to group rows by one column's features."""
    if flags := {j: yes_no for j in own if (yes_no := words[j].yes_no)}:
        yield _by_flags(flags)
    for j in own:
        if j < len(featurizer.vocabularies):
            yield _by_category(j, featurizer.vocabularies[j], words[j], matrix)
        elif featurizer.features[j].width:
            yield _by_hours(j, words[j])
        elif j not in flags and words[j].write and words[j].origin != Origin.POOLED:
            yield _by_ranges(j, featurizer.features[j], words[j], matrix)


def _by_category(j: int, vocabulary: Vocabulary, measure: Measure, matrix: Array) -> Grouping:
    codes, counts = np.unique(matrix[:, j].astype(int), return_counts=True)
    common = codes[counts >= FEWEST_ROWS]
    if (common < FIRST).all():  # only missing and rare values, so there is none to name
        common = common[:0]
    labels = [vocabulary.describe(code) for code in common]
    preference = OWN_VALUE if len(common) <= FEW_CATEGORIES else OTHER
    return Grouping(None, measure.name, labels, lambda x: x[:, [j]] == common, 0, preference)


def _by_hours(j: int, measure: Measure) -> Grouping:
    starts = np.arange(0, 24, HOURS)
    labels = [f"{hour}:00 to {hour + HOURS}:00" for hour in starts]
    return Grouping(None, measure.name, labels, lambda x: x[:, [j]] // HOURS * HOURS == starts)


def _by_flags(flags: dict[int, tuple[str, str]]) -> Grouping:
    """The rows that have each flag, such as a value of a list, and then those that lack each."""
    with_flag, without_flag = zip(*flags.values(), strict=True)

    def members(matrix: Array) -> Array:
        values = matrix[:, list(flags)]
        return np.hstack([values == 1, values == 0])

    return Grouping(None, "", with_flag + without_flag, members, preference=FLAGS)


def _by_ranges(j: int, feature: Feature, measure: Measure, matrix: Array) -> Grouping:
    """Ranges with about as many rows each, and a last group for the rows with no value."""

    def values(matrix: Array) -> Array:
        if feature.kind == "rate":  # its count of impressions is two features before it
            return np.where(matrix[:, j - 2] > 0, matrix[:, j], np.nan)
        if measure.kind == "past_clicks":  # a lift or an effect
            return np.where(matrix[:, j] != 0, matrix[:, j], np.nan)
        return matrix[:, j]

    def members(matrix: Array) -> Array:
        x = values(matrix)[:, None]
        return np.hstack([(x > edges[:-1]) & (x <= edges[1:]), np.isnan(x)])

    present = values(matrix)[~np.isnan(values(matrix))]
    edges = np.array([-np.inf, *_inner_edges(present), np.inf])
    labels = [_range_label(present, low, high, measure) for low, high in pairwise(edges)]
    labels.append("no history" if measure.kind == "past_clicks" else "no value")
    is_rate_of_most = feature.kind == "rate" and len(present) > len(matrix) / 2
    preference = OTHER
    if measure.origin == Origin.COLUMN:
        preference = OWN_VALUE
    elif feature.window is None and (is_rate_of_most or feature.name.endswith(": impressions")):
        preference = PLAIN_COUNTER
    return Grouping(measure.kind, measure.name, labels, members, len(labels) - 1, preference)


def _range_label(values: Array, above: float, at_most: float, measure: Measure) -> str:
    inside = values[(values > above) & (values <= at_most)]
    if not (len(inside) and measure.write):
        return ""
    least, most = (measure.write(float(end), DIGITS) for end in (inside.min(), inside.max()))
    if least == most:
        return least
    if above == -np.inf:
        return f"up to {most}"
    if at_most == np.inf:
        return f"{least} or more"
    number, _, unit = least.partition(" ")
    return f"{number if most.endswith(unit) else least} to {most}"  # a unit that both have, once


def _inner_edges(values: Array) -> Array:
    """Quantiles. A value that a range's worth of rows have gets a range to itself."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= RANGES:
        return distinct[:-1]
    quantiles = np.quantile(values, np.arange(1, RANGES) / RANGES, method="lower")
    below_common = distinct[:-1][counts[1:] >= len(values) / RANGES]
    return np.setdiff1d(np.union1d(quantiles, below_common), distinct[-1:])
