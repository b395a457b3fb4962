"""What the page says, for results that are made by hand."""

import re
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pages import text_of

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.datasets.summary import _leak_warnings
from leafclick.report import decision, verdicts
from leafclick.report.blocks import Definitions, Details, Paragraph, Section
from leafclick.report.calibration import remedy
from leafclick.report.page import render, render_first
from leafclick.report.results import Results
from leafclick.report.terms import with_definitions
from leafclick.report.wording import better_or_worse, code, with_interval
from leafclick.schema import LABEL
from leafclick.studies.claims import Claim, Verdict
from leafclick.studies.recommendations import Choice, Option, recommend_all

CLEAR, UNSURE, LOSS = (0.05, 0.04, 0.06), (0.01, -0.01, 0.03), (-0.05, -0.06, -0.04)
RIGHT = (1.0, 0.97, 1.03)
SEGMENT_COLUMNS = ["segment", "value", "model", "rows", "metric", "estimate", "low", "high"]


def measured(name, values):
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def metrics(calibration=RIGHT, **gains):
    gains = {"constant": CLEAR, "trees": UNSURE, "lr": UNSURE, "hybrid": UNSURE} | gains
    model = measured("ne", (0.9, 0.8, 1.0)) | measured("calibration", calibration) | {"auc": 0.7}
    return {
        "background_ctr": 0.1,
        "resampled": "users",
        "days_compared": 2,
        "other_days": None,
        "models": dict.fromkeys(["best", *gains], model),
        "differences": {f"best_vs_{name}": measured("gain", gain) for name, gain in gains.items()},
    }


def results(calibration=RIGHT, warnings=(), **gains):
    days = {part: ["2024-03-04", "2024-03-05"] for part in ("train", "validation", "test")}
    counts = {"rows": 900, "impressions": 900, "clicks": 90, "click_rate": 0.1, "slates": 45}
    setup = {"refresh": "1h", "recipe": "trees", "members": ["trees"], "refitted_to_ship": True}
    bins = pd.DataFrame({"predicted": [0.1], "observed": [0.1], "low": [0.09], "high": [0.11]})
    return Results(
        dataset="news",
        declared=load_preset("simulated_news").model_dump(mode="json"),
        summary=counts | {"simulated": True, "credit": None, "warnings": list(warnings)},
        split={"by": "days", "validation_start": 600, "test_start": 750, "rows": 900},
        metrics=metrics(calibration, **gains),
        setup=setup | {"periods": days, "folds": [days["test"]], "folds_wanted": 1},
        segments=pd.DataFrame(columns=SEGMENT_COLUMNS),
        reliability={"best": bins},
        columns={"ranked": []},
        rules=[],
        studies=[],
        not_run={},
        tolerance=0.002,
        max_calibration_error=0.1,
        recommendations={},
    )


def documents(found):
    """As text: the page, its first part, and the Markdown report."""
    pages, _ = render(found)
    markdown = pages["README.md"].replace("`", "").replace("\\", "")
    return text_of(pages["index.html"]), text_of(render_first(found)), markdown


def judged(name, claim, values, **more):
    verdict = Verdict(name, claim.section, claim.threshold, *values, claim.rule(*values[1:]), "")
    return (
        asdict(replace(verdict, measures="Gain", margin=claim.margin_of(name), **more))
        | claim.wording
    )


def with_claims(*found):
    study = {"name": "s", "question": "Why?", "answer": "", "notes": [], "figures": [], "rows": []}
    study |= {"effects": {}, "verdicts": list(found), "other_verdicts": [], "too_thin": ""}
    return replace(results(), studies=[study], recommendations={"s": []})


@pytest.mark.parametrize(
    ("changes", "begins", "says"),
    [
        ({}, "Ship", ""),
        ({"calibration": (1.04, 1.02, 1.06)}, "Ship", ""),
        ({"calibration": (1.45, 1.3, 1.6)}, "Use", "only to rank items for now"),
        ({"calibration": (0.7, 0.6, 0.8)}, "Use", "30.0% too few clicks"),
        ({"calibration": (1.45, 0.9, 2.0)}, "Check the probabilities", "45.0% too many"),
        ({"calibration": (1.45, 1.45, 1.45)}, "Check the probabilities", "45.0% too many"),
        ({"baseline": LOSS}, "Keep your current model", ""),
        ({"baseline": UNSURE}, "This log cannot tell", ""),
        ({"baseline": (-0.05,) * 3}, "This log cannot tell", ""),
        ({"constant": LOSS}, "Do not ship", "average click rate"),
        ({"constant": (0.05,) * 3}, "Test", "on more rows"),
        ({"popularity": LOSS}, "Do not ship", "recent click rate"),
        ({"popularity": UNSURE}, "You can ship", "not clearly better"),
        ({"lr": LOSS}, "You can ship", f"{code('lr')} did better"),
    ],
)
def test_only_a_model_with_nothing_against_it_gets_a_plain_ship(changes, begins, says):
    verdict = decision.verdict(results(**changes))
    assert verdict.startswith(begins) and says in verdict


def test_the_decision_follows_the_calibration_limit_that_promote_uses():
    strict = replace(results(calibration=(1.04, 1.02, 1.06)), max_calibration_error=0.025)
    assert "only to rank" in decision.verdict(strict)
    assert "the 2.5% that tracking.max_calibration_error allows" in documents(strict)[0]
    lenient = replace(results(calibration=(1.45, 1.3, 1.6)), max_calibration_error=0.5)
    assert decision.verdict(lenient).startswith("Ship")


def test_a_column_that_gives_the_label_away_stops_the_shipping():
    clicks = np.arange(2000) % 5 == 0
    dataset = load_preset("simulated").model_copy(update={"columns": {"bid": "numeric"}})
    warnings = _leak_warnings(pa.table({"bid": clicks * 1.0, LABEL: clicks * 1}), dataset)
    assert decision.verdict(results(warnings=warnings)).startswith("Do not ship")


def test_every_document_says_what_to_do_about_too_many_clicks():
    for text in documents(results(calibration=(1.45, 1.3, 1.6))):
        assert "Ship best" not in text and "45.0% too many clicks" in text
        assert "leafclick evaluate artifacts/model" in text and "would have been 1.45" in text
        assert "from 10.0% in the training rows to 6.90% in the test rows" in text


def test_an_error_that_could_be_chance_gets_no_cause_and_no_correction():
    page, _, _ = documents(results(calibration=(1.45, 0.9, 2.0)))
    assert "cannot tell whether they are right" in page
    assert "likely cause" not in page and "divide its probabilities" not in page


def test_a_study_with_too_few_clicks_for_a_verdict_gives_no_answer():
    found = with_claims()
    found.studies[0].update(answer="Yes, by 248%.", too_thin="They hold 11 clicks.")
    page, _, _ = documents(found)
    assert "too few to tell. They hold 11 clicks." in page and "248%" not in page


def test_a_contender_that_wins_is_named_though_it_has_only_the_last_test_period():
    folds = {"folds": {"1": metrics(), "2": metrics()}, "pooled": metrics()}
    found = replace(results(), metrics=metrics(catboost=LOSS) | folds)
    assert f"{code('catboost')} did better" in decision.verdict(found)


def test_errors_of_two_test_periods_do_not_cancel():
    folds = {"1": metrics((0.6, 0.5, 0.7)), "2": metrics()}
    found = replace(results(), metrics=metrics() | {"folds": folds, "pooled": metrics()})
    assert "40.0% too few clicks in an earlier test period" in decision.verdict(found)
    assert "divide" not in " ".join(remedy(found))


def test_the_page_names_the_data_its_columns_and_its_slates():
    found = results()
    for text in documents(found):
        assert "45 slates, of 20.0 rows on average" in text and "simulated" in text
        assert all(column in text for column in [*found.declared["columns"], "slate_id"])


@pytest.mark.parametrize(("high", "under"), [(0.0208, True), (0.03, False)])
def test_a_replicated_gain_says_when_its_whole_interval_is_under_the_claim(high, under):
    claim = Claim(section="3.1", gain_of="hybrid", against="lr", gain=0.029)
    page, _, markdown = documents(
        with_claims(judged("hybrid_beats_lr", claim, (0.0102, 0.0011, high)))
    )
    for text in (page, markdown):
        assert "The paper found 2.90%" in text
        assert ("whole interval is under the paper's figure" in text) == under
        assert ("1 replicated, but under the claim" in text) == under


def test_our_margins_and_claims_are_not_put_in_the_papers_mouth():
    bopr = Claim(section="3.3", cost_of="bopr", against="sgd", at_most=0.005)
    scaling = Claim(section="normalization", effect="e", at_least=0)
    found = with_claims(judged("bopr_matches_lr", bopr, UNSURE), judged("scaling", scaling, CLEAR))
    page, _, _ = documents(found)
    assert "Our own margin, not the paper's: at most 0.50%" in page
    assert (
        "Of the paper's claims, this run tried 1" in page
        and "not the paper's, on the same log" in page
    )
    assert not re.search("Claimed|The paper found|cancer", page)


def test_the_headline_is_marked_and_comes_with_the_decision():
    claim = Claim(section="3.1", says="It wins", gain_of="hybrid", against="trees", gain=0.034)
    page, _, _ = documents(with_claims(judged("hybrid_beats_trees", claim, (0, -0.002, 0.002))))
    assert "The paper's headline: It wins" in page
    assert "not replicated" in page[: page.rindex("Settings to change")]


def test_a_wide_interval_is_not_said_to_be_beyond_the_help_of_more_data():
    claim = Claim(effect="e", gain=0.01)
    text = verdicts.more_data(judged("c", claim, (0.005, -0.09, 0.1), more_data=None))
    assert "More data would narrow the interval" in text and "unlikely" not in text


def test_a_huge_factor_has_one_digit():
    assert with_interval((2.2e10, 1.2e10, 4.4e10), "factor") == (
        "20 billion times (10 billion to 40 billion)"
    )


def test_the_count_of_changes_is_that_of_the_tables_rows_and_of_the_command():
    options = tuple(
        Option(value=value, work=work, validation_cost=0, cost=(0, 0, 0))
        for value, work in (("less", 1), ("more", 2))
    )
    about = {"subject": "It", "work": "work", "current_work": 2, "options": options}
    settings = {"a": "more", "b": "more", "kept": "less", None: "unknown"}
    choices = [Choice(setting=name, current=now, **about) for name, now in settings.items()]
    found = replace(results(), recommendations=recommend_all({"s": choices}, 0.002))
    advice = render(found)[0]["index.html"].split('<section id="settings"')[1].split("</section")[0]
    assert "Change 2 settings." in advice
    assert advice.count("<tr><td") == advice.count(" -S ") == 2


def test_a_change_that_saves_nothing_says_what_it_gains():
    options = (
        Option(value="0s", work=9, validation_cost=0, cost=(0, 0, 0)),
        Option(value="1h", work=1, validation_cost=0.01, cost=(0.003, 0.002, 0.004)),
    )
    about = {"subject": "Refresh", "work": "updates", "current_work": 1, "options": options}
    advised = recommend_all({"s": [Choice(setting="refresh", current="1h", **about)]}, 0.002)
    page, _, _ = documents(replace(results(), recommendations=advised))
    assert "Staying with 1h costs 0.30% (0.20% to 0.40%)" in page


def test_a_study_with_no_answer_of_its_own_answers_with_what_it_measured():
    page = render(with_claims(judged("c", Claim(effect="e", gain=0.01), CLEAR)))[0]["index.html"]
    assert '<p class="answer">Gain: 5.00% (4.00% to 6.00%).</p>' in page


def test_the_studies_that_were_not_run_are_named():
    page, first, markdown = documents(replace(with_claims(), not_run={"outage": "What if?"}))
    for text in (page, markdown):
        assert "This run made 1 of 2" in text and "outage: What if?" in text
    assert "What if?" not in first


def test_a_log_without_timestamps_is_described_in_rows():
    found = results()
    never = {"never_refreshed": measured("cost", (0, 0, 0))}
    in_order = found.metrics | never | {"resampled": "blocks of time", "days_compared": 0}
    page, _, _ = documents(
        replace(found, declared=found.declared | {"time": None}, metrics=in_order)
    )
    assert "every 3,600 rows. No update changed" in page and "every 1h" not in page
    assert "between blocks of consecutive rows." in page and "blocks of time" not in page


def test_a_log_without_users_names_its_blocks_of_time_once():
    found = replace(results(), metrics=metrics() | {"resampled": "blocks of time"})
    assert documents(found)[0].count("blocks of time") == 1


def test_a_gain_that_rounds_to_nothing_is_not_called_better():
    assert better_or_worse((0.00001, -0.003, 0.002), "trees") == (
        "level with trees (from 0.30% worse to 0.20% better)"
    )


def test_a_segment_is_weak_only_if_its_calibration_is_off_by_enough_to_matter():
    rows = []
    for value, ratio in {"phone": 0.98, "tablet": 1.3}.items():
        cells = [("clicks", 90, 90, 90), ("ne", 0.9, 0.8, 1)]
        cells += [("calibration", ratio, ratio - 0.01, ratio + 0.01)]
        rows += [("device", value, "best", 400, *cell) for cell in cells]
    page, _, _ = documents(replace(results(), segments=pd.DataFrame(rows, columns=SEGMENT_COLUMNS)))
    assert "On device = tablet, its calibration" in page and "On device = phone" not in page


@pytest.mark.parametrize("member", ["lr", "trees"])
def test_rules_are_not_passed_off_as_those_of_a_linear_model(member):
    rule = {"rule": "a is 1", "support": 0.2, "click_rate": 0.3, "weight": 0.5}
    found = replace(results(), rules=[rule], setup=results().setup | {"members": [member]})
    assert ("best is a linear model, with no trees" in documents(found)[0]) == (member == "lr")


def test_a_pair_among_the_leaders_leaves_room_for_a_third_column():
    shares = {"tab": 0.4, "user": 0.3, "user & tab": 0.15, "author": 0.1, "tag": 0.05}
    ranked = [
        {"column": name, "influence": share, "share": share, "pattern": None, "words": {}}
        for name, share in shares.items()
    ]
    found = replace(results(), columns={"ranked": ranked, "rows": 900, "mean_prediction": 0.1})
    assert "are tab, user, the pair user & tab and author, in that order" in documents(found)[0]


def test_a_study_that_the_log_cannot_support_answers_with_the_reason():
    verdict = judged("c", Claim(effect="e", gain=0.01), CLEAR)
    verdict |= {"estimate": None, "verdict": "not_applicable", "note": "It has no timestamps."}
    assert "Not measured: It has no timestamps." in documents(with_claims(verdict))[0]


def defined(blocks):
    return [name for b in blocks if isinstance(b, Definitions) for name, _ in b.terms]


def test_a_term_is_defined_once_right_after_it_first_appears():
    blocks = [
        Paragraph(f"The column {code('slate')}."),
        Paragraph("A slate."),
        Paragraph("Slates."),
    ]
    [section] = with_definitions([Section("a", "A", blocks)])
    assert defined(section.blocks) == defined(section.blocks[2:3]) == ["Slate"]


def test_a_definition_in_a_closed_part_does_not_count_for_the_open_ones():
    mention = [Paragraph("A slate.")]
    study = Section("a", "A", [Paragraph("Yes."), *mention], is_study=True)
    closed = Section("b", "B", [], more=[Details("More", mention)])
    study, closed, last = with_definitions([study, closed, Section("c", "C", mention)])
    assert (
        defined(study.blocks) == defined(closed.more[0].blocks) == defined(last.blocks) == ["Slate"]
    )


def test_the_decision_comes_first_and_its_section_defines_its_own_terms():
    page = render(results())[0]["index.html"]
    first = page.split("<section")[1]
    assert text_of(first).split("\n")[2].startswith("Ship best")
    for term in ("NE (normalized entropy)", "Interval", "Calibration", "Features"):
        assert f"<dfn>{term}</dfn>" in first and page.count(f"<dfn>{term}</dfn>") == 1
