import numpy as np
import pytest

from leafclick.evaluation.intervals import Draws
from leafclick.studies.findings import Findings
from leafclick.studies.protocols import refresh, tree_count
from leafclick.studies.recommendations import Choice, recommend, recommend_all

VALIDATION = {0.01: 0.310, 0.1: 0.3005, 0.5: 0.300, 1.0: 0.3001}


def choice(test_ne, spread=0.0, **changes):
    findings = Findings()
    for rate, ne in zip(VALIDATION, test_ne, strict=True):
        noise = Draws.without_blocks(0, np.linspace(-spread, spread, 200)) * (rate == 0.1)
        findings.add("s", rate, {"ne": ne + noise, "validation_log_loss": VALIDATION[rate]})
    options = findings.options("s", {rate: rate for rate in VALIDATION})
    about = {"setting": "rate", "subject": "Rate", "work": "rows", "current": "1.0"}
    return Choice(**about, current_work=1, options=options, **changes)


@pytest.mark.parametrize(("tolerance", "value"), [(0, "0.5"), (0.002, "0.1"), (0.05, "0.01")])
@pytest.mark.parametrize("test_ne", [[0.5, 0.8, 0.9, 1], [1, 0.9, 0.8, 0.5]])
def test_validation_rows_alone_choose_the_cheapest_value_within_tolerance(
    test_ne, tolerance, value
):
    assert recommend(choice(test_ne), tolerance).value == value


@pytest.mark.parametrize(
    ("ne", "spread", "support"),
    [(0.801, 0.0001, "confirm"), (0.801, 0.01, "cannot decide"), (0.81, 0.0001, "0.5 is safer")],
)
def test_the_cost_is_against_the_best_on_validation_and_says_how_sure_it_is(ne, spread, support):
    found = recommend(choice([0.9, ne, 0.8, 0.7], spread), 0.002)
    assert found.cost[0] == pytest.approx(ne / 0.8 - 1)
    assert support in found.support and found.saves == "90% of the rows"


@pytest.mark.parametrize(
    ("ne", "says"), [(0.9, "no other did clearly better"), (0.72, "0.1 did 10.00% better")]
)
def test_what_is_said_of_the_test_rows_was_measured_on_them(ne, says):
    found = recommend(choice([0.9, ne, 0.8, 0.9], spread=0.001), tolerance=0)
    assert found.value == "0.5" and "best on the validation rows" in found.reason
    assert says in found.support and "best" not in found.support


def test_a_forest_that_stopped_early_is_named_by_its_trees_and_not_by_its_cap():
    findings = Findings()
    for count, loss in {10: 0.33, 87: 0.30, 200: 0.31, 1000: 0.35}.items():
        findings.add("trees", count, {"ne": loss, "validation_log_loss": loss})
    counts = tree_count._choice(findings, fitted=87, cap=1000)
    kept, cut = recommend(counts, 0.002), recommend(counts, 0.2)
    assert kept.value == "1000" and kept.advice.startswith("Keep 87 trees")
    assert cut.value == "10" and "of the best, 87 trees" in cut.reason
    assert cut.current_label.startswith("87 trees") and cut.saves == "89% of the trees"


def test_a_refresh_of_0s_says_what_it_needs_and_what_to_do_without_it():
    first, second, third, fourth = (found := choice([1, 1, 1, 1])).options
    options = (first, second, third.model_copy(update=refresh.CONTINUOUS), fourth)
    reason = recommend(found.model_copy(update={"options": options}), 0).reason
    assert "needs the live loop" in reason and "Without that, the best is 1.0" in reason


def test_a_log_that_cannot_decide_changes_nothing():
    found = recommend(choice([1, 1, 1, 1], doubt="Too few clicks."), 0.002)
    assert not found.changes and found.cost is None and "Too few clicks." in found.reason


def test_two_sampling_rates_that_were_never_tried_together_are_not_both_recommended():
    uniform = choice([1, 1, 1, 1]).model_copy(update={"setting": "sampling.uniform_rate"})
    changes = {"setting": "sampling.negative_rate", "options": uniform.options[2:]}
    found = recommend_all({"n": [uniform.model_copy(update=changes)], "u": [uniform]}, 0.002)
    assert [found[study][0].value for study in "nu"] == ["1.0", "0.1"]
    assert found["n"][0].cost == (0, 0, 0)
