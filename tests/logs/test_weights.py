"""Rows that stand for several impressions, and the other columns that are never features."""

import numpy as np
import pandas as pd
import pytest

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import labelled_frame, typed_frame
from leafclick.logs.inference.propose import propose
from leafclick.schema import BASELINE, LABEL, SEGMENT, TIME, WEIGHT, InputError

KEYS = {"label": "y", "columns": {"a": "categorical"}}


@pytest.fixture
def report():
    random = np.random.default_rng(0)
    displays = random.integers(1, 30_000, 400)
    clicks = random.binomial(displays, 0.0002)
    return pd.DataFrame(
        {
            "keyword": random.choice(list("abcdefgh"), 400),
            "displays": displays,
            "clicks": clicks,
            "cost": clicks * 0.31,
        }
    )


def test_weight_impressions_and_negative_rate_multiply(save, ingested):
    path = save({"a": "x", "y": [1, 0, 3], "n": [4, 10, 3], "w": [2, 0.5, 1]})
    log, summary = ingested(path, **KEYS, impressions="n", weight="w", negative_rate=0.1)
    assert log[WEIGHT].to_pylist() == pytest.approx([2 * (1 + 30), 0.5 * 100, 3])
    assert log[LABEL].to_pylist() == pytest.approx([1 / 31, 0, 1])
    assert (summary["rows"], summary["impressions"], summary["clicks"]) == (3, 115, 5)


def test_a_negative_rate_and_its_weight_column_give_the_same_log(save, ingested):
    path = save({"a": list("xyz"), "y": [0, 1, 0], "w": [4, 1, 4]})
    assert ingested(path, **KEYS, weight="w") == ingested(path, **KEYS, negative_rate=0.25)


@pytest.mark.parametrize("weight", [-1, None, np.inf])
def test_a_bad_weight_is_refused_with_its_row(save, ingested, weight):
    with pytest.raises(InputError, match=r"log.csv, row 2, column 'w'"):
        ingested(save({"a": "x", "y": [0, 1], "w": [1, weight]}), **KEYS, weight="w")


def test_a_few_impossible_rows_are_counted_and_many_are_refused(report, save, inspected):
    report.loc[[3, 4, 5], ["displays", "clicks"]] = [[0, 0], [1, 2], [0, 1]]
    found, good = inspected(save(report)), report.drop([3, 4, 5])
    assert (found["rows"], found["impressions"]) == (397, good["displays"].sum())
    assert found["clicks"] == good["clicks"].sum()
    assert "Left out 1 row with no impressions." in found["warnings"]
    assert any("2 rows with more clicks" in w and "row 5" in w for w in found["warnings"])
    report.loc[:4, ["displays", "clicks"]] = [1, 2]
    with pytest.raises(InputError, match=r"6 of 400 rows have more clicks.*row 1\b"):
        propose(save(report), impressions="displays")


def test_a_report_is_recognised_and_its_outcomes_are_not_features(report, save):
    dataset = propose(save(report)).dataset
    assert (dataset.label, dataset.impressions) == ("clicks", "displays")
    assert dataset.features == {"keyword": "categorical"}
    with pytest.raises(InputError, match=r"--impressions.*'displays' or 'impressions'"):
        propose(save(report.assign(impressions=report["displays"] + 1)))


def test_a_stray_label_of_two_does_not_make_a_report(report, save):
    rows = report[["keyword"]].assign(views=report["displays"], click=[2] + [0, 0, 1] * 133)
    with pytest.raises(InputError, match="row 1, column 'click': '2' is not a label"):
        propose(save(rows))


def test_a_count_beside_a_binary_click_is_pointed_out(report, save, inspected):
    found = inspected(save(report.assign(clicks=report["clicks"].clip(0, 1))))
    assert found["columns"]["displays"]["role"] == "ignore"
    assert any("--impressions" in w and "--weight" in w for w in found["warnings"])


def test_a_weight_that_undoes_sampling_is_proposed_and_a_products_weight_is_not(report, save):
    log = report[["keyword"]].assign(click=np.arange(400) % 3 // 2)
    assert propose(save(log.assign(weight=10 - 9 * log["click"]))).dataset.weight == "weight"
    proposal = propose(save(log.assign(weight=report["displays"] / 7)))
    assert (proposal.dataset.weight, proposal.dataset.columns["weight"]) == (None, "numeric")
    assert any("--weight" in warning for warning in proposal.warnings)


def test_baseline_and_segments_are_in_the_log_and_are_not_needed_later(save, ingested):
    rows = pd.DataFrame({"a": "x", "y": [0, 1], "p": [0.1, 1], "os": ["ios", None]})
    keys = KEYS | {"columns": {"a": "categorical", "p": "numeric"}}
    dataset = Dataset(files=[save(rows)], **keys, baseline="p", segments=["os", "a"])
    log, _ = ingested(dataset)
    assert log.column_names == [LABEL, TIME, BASELINE, "a", SEGMENT + "os", SEGMENT + "a"]
    assert log[SEGMENT + "os"].to_pylist() == ["ios", None]
    assert typed_frame(rows[["a"]], dataset, []).column_names == ["a"]
    assert labelled_frame(rows[["a", "y"]], dataset, []) == log.select([LABEL, TIME, "a"])
    save(rows.assign(p=[0.1, 1.5]))
    with pytest.raises(InputError, match=r"row 2, column 'p': '1.5' is not a probability"):
        ingested(dataset)
