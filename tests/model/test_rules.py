"""Each rule is read back from its sentence, and applied to the training rows."""

import re
from itertools import combinations
from operator import ge, gt, le, lt

import numpy as np
import pytest
from projects import leafclick
from scipy.special import logit

from leafclick import load_model
from leafclick.model.measures import measures
from leafclick.model.rules import rules
from leafclick.training.data import TrainingData

COMPARISONS = {"above": gt, "at least": ge, "at most": le, "below": lt}
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}


@pytest.fixture(scope="module")
def world(deployed):
    folder, log, _ = deployed
    model = load_model(folder / "artifacts/backtest")
    rows = TrainingData.load(folder / "artifacts/features").before_test
    return model, rows, log[: len(rows)]


def threshold(text, feature, click_rate):
    written, _, unit = text.replace(",", "").partition(" ")
    if unit == "times the usual":
        return np.log(float(written))
    if not written.endswith("%"):
        return float(written) * SECONDS.get(unit, 1)
    rate = float(written[:-1]) / 100
    if feature.kind == "rate":
        return rate
    return logit(rate) - (0 if feature.name.endswith("log-odds") else logit(click_rate))


def in_range(text, values, feature, click_rate):
    text, *or_missing = re.split(r"(?:^| or )(?:missing|unknown.*)$", text)
    inside = ~np.isnan(values) & bool(text)
    for side, bound in re.findall(r"(above|at least|at most|below) (.*?)(?: but |$)", text):
        inside &= COMPARISONS[side](values, threshold(bound, feature, click_rate))
    return inside | (np.isnan(values) & bool(or_missing))


def in_list(text, values):
    named = re.split(" n?or ", re.sub("^(neither|not) ", "", text))
    for first, last in re.findall(r"(\d+) to (\d+)", text):
        named += map(str, range(int(first), int(last) + 1))
    return np.isin(values, named) != text.startswith(("neither ", "not "))


def rows_of(rule, model, rows):
    features, vocabularies = model.featurizer.features, model.featurizer.vocabularies
    names = [measure.name for measure in measures(features, model.featurizer.schema, 0.5)]
    inside = np.ones(len(rows), bool)
    for clause in re.split(", (?:and )?", rule):
        name, _, text = clause.partition(" is ")
        values = rows.matrix[:, (j := names.index(name))].astype(float)
        if features[j].width:
            describe = vocabularies[j].describe if j < len(vocabularies) else str
            inside &= in_list(text, [describe(int(code)) for code in values])
        else:
            inside &= in_range(text, values, features[j], rows.click_rate)
    return inside


def test_a_rule_has_the_support_and_the_click_rate_of_the_rows_that_it_describes(world):
    model, rows, _ = world
    found = [r for r in rules(model.predictor, model.featurizer, 1000) if "such as" not in r.rule]
    assert len(found) > 20
    for rule in found:
        inside = rows_of(rule.rule, model, rows)
        rounding = 0.01 if re.search("%|usual|hours|days|minutes", rule.rule) else 1e-9
        assert inside.mean() == pytest.approx(rule.support, abs=rounding), rule
        assert rows.labels[inside].mean() == pytest.approx(rule.click_rate, abs=rounding), rule


def test_the_first_rules_differ_and_are_mostly_on_the_logs_own_columns(world):
    model, rows, log = world
    found = [rule.rule for rule in rules(model.predictor, model.featurizer, 10)]
    assert sum(rule.startswith(tuple(log.columns)) for rule in found) > 5
    assert not re.search("effect|log-odds|lift", " ".join(found))
    inside = [rows_of(rule, model, rows) for rule in found if "such as" not in rule]
    assert all((a & b).sum() < 0.9 * (a | b).sum() for a, b in combinations(inside, 2))


def test_explain_with_no_file_prints_the_rules(deployed, world):
    model, _, _ = world
    first, second, third = rules(model.predictor, model.featurizer, 3)
    printed = leafclick("explain", deployed[0] / "artifacts/backtest", "--top", 2)
    assert [rule.rule in printed for rule in (first, second, third)] == [True, True, False]
