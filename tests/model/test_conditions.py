import pytest

from leafclick.features.feature import Feature
from leafclick.features.vocabulary import Vocabulary
from leafclick.model.conditions import conditions, describe
from leafclick.model.measures import measures
from leafclick.schema import Schema
from leafclick.trees import forest

FEATURES = [
    Feature("site", "contextual", "category", ("site",), width=18),
    Feature("ad: click rate", "historical", "rate", ("ad",)),
    Feature("price", "contextual", "number", ("price",)),
    Feature("entity effects: log-odds", "historical", "number"),
    Feature("ad: effect", "historical", "number", ("ad",)),
    Feature("ad: seconds since last clicked", "historical", "count", ("ad",)),
    Feature("ad: impressions in 1d", "historical", "count", ("ad",), "1d"),
    Feature("tags=a=b", "contextual", "number", ("tags=a=b",)),
    Feature("hour of day", "contextual", "category", width=24),
    Feature("title: text score", "contextual", "number", ("title",)),
    Feature("published: age in hours", "contextual", "count", ("published",)),
    Feature("ad in seen", "contextual", "number", ("ad", "seen")),
]
SCHEMA = Schema(
    roles={"tags#count": "count"},
    ages=("published: age in hours",),
    sources={"ad in seen": ("ad", "seen")},
)
MEASURES = measures(FEATURES, SCHEMA, click_rate=0.2)
VOCABULARIES = [Vocabulary(["site"], [list("cdefghijklmnopqr")])]


def site(*codes, left=True):
    return forest.Test(0, codes), left


def number(feature, threshold, left, **missing):
    return forest.Test(feature, None, threshold, **missing), left


@pytest.mark.parametrize(
    ("path", "sentence"),
    [
        ([], "every row"),
        ([site(2, 3, 4), site(3, left=False)], "site is c or e"),
        ([site(1, 2, left=False)], "site is neither (rare) nor c"),
        ([site(*range(17))], "site is not r"),
        ([site(*range(8))], "site is one of 8 values (such as c, d, e)"),
        ([number(2, 1e300, left=False, saw_missing=True)], "price is missing"),
        ([number(2, 3, left=False, saw_missing=True)], "price is above 3 or missing"),
        (
            [number(2, 3, left=True, zero_left=True, missing_left=True, saw_missing=True)],
            "price is at most 3 or missing",
        ),
        (
            [number(2, 9.5, True), number(1, 0.0125, False), number(2, 2, False), site(3)],
            "site is d, the click rate of this ad so far is above 1.25%, and price is above 2 but "
            "at most 9.5",
        ),
        (
            [number(3, -3.121, True)],
            "the click rate that past clicks predict for the row is at most 4.225%",
        ),
        (  # odds of 1 to 4, doubled
            [number(4, 0.6931, False)],
            "the click rate that past clicks predict for this ad is above 33.33%",
        ),
        (
            [number(5, 9000, False, saw_missing=True)],
            "the time since the last click of this ad is above 2.5 hours or unknown (there was "
            "none)",
        ),
        (
            [number(6, 2.5, True)],
            "the number of impressions of this ad in the last 1d is at most 2",
        ),
        ([number(2, -1e-35, True)], "price is below 0"),
        ([number(2, -1e-35, False), number(2, 1e-35, True)], "price is at least 0 but at most 0"),
        ([number(7, 1e-35, False)], "tags has a=b"),
        ([(forest.Test(8, (0, 1, 2, 7)), True)], "hour of day is 0 to 2 or 7"),
        (
            [number(9, 0.6931, False), number(10, 72, True), number(11, 1e-35, True)],
            "the click rate that title suggests is above 2 times the usual, the time since "
            "published is at most 3 days, and ad is not in seen",
        ),
    ],
)
def test_a_path_reads_as_a_sentence(path, sentence):
    assert describe(conditions(path, FEATURES), MEASURES, VOCABULARIES) == sentence
