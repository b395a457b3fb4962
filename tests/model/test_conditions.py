from types import SimpleNamespace

import pytest

from leafclick.features.feature import Feature
from leafclick.model.conditions import conditions, describe
from leafclick.trees import forest

FEATURIZER = SimpleNamespace(
    features=[
        Feature("site", "contextual", "category", width=12),
        Feature("ad: click rate", "historical", "rate"),
        Feature("price", "contextual", "number"),
    ],
    vocabularies=[SimpleNamespace(describe="abcdefghijkl".__getitem__)],
)


def site(*codes, left=True):
    return forest.Test(0, codes), left


def number(feature, threshold, left, **missing):
    return forest.Test(feature, None, threshold, **missing), left


@pytest.mark.parametrize(
    ("path", "sentence"),
    [
        ([], "every row"),
        ([site(0, 1, 2), site(1, left=False)], "site is a or c"),
        ([site(0, 1, left=False)], "site is neither a nor b"),
        ([site(*range(11))], "site is not l"),
        ([site(*range(5))], "site is one of 5 values"),
        ([number(2, 1e300, left=False)], "price is missing"),
        ([number(2, 3, left=False, zero_left=True)], "price is above 3 or missing"),
        (
            [number(2, 9.5, True), number(1, 0.0125, False), number(2, 2, False), site(3)],
            "site is d, the click rate of ad is above 1.25%, and price is above 2 but at most 9.5",
        ),
    ],
)
def test_a_path_reads_as_a_sentence(path, sentence):
    assert describe(conditions(path, FEATURIZER), FEATURIZER) == sentence


def test_long_lists_that_read_alike_are_still_different_rules():
    assert conditions([site(0, 1, 2, 3)], FEATURIZER) != conditions([site(0, 1, 2, 4)], FEATURIZER)
