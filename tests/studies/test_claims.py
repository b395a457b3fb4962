import numpy as np
import pytest
import yaml
from projects import ROOT

from leafclick.evaluation.intervals import Draws
from leafclick.schema import InputError, parse
from leafclick.studies.claims import Claim
from leafclick.studies.findings import Findings
from leafclick.studies.protocols.ablation import AblationStudy


def certain(value):
    return Draws.without_blocks(value, np.full(100, value))


@pytest.mark.parametrize(
    ("rule", "low", "high", "verdict"),
    [
        ("gain", 0.001, 0.01, "replicated"),
        ("gain", 0.001, 0.009, "smaller"),
        ("gain", 0, 0.009, "not_replicated"),
        ("gain", 0, 0.01, "inconclusive"),
        ("at_most", -0.5, 0.02, "replicated"),
        ("at_most", 0.021, 0.5, "not_replicated"),
        ("at_most", 0.02, 0.021, "inconclusive"),
        ("at_least", 0.02, 0.5, "replicated"),
        ("at_least", 0, 0.019, "not_replicated"),
        ("at_least", 0.019, 0.02, "inconclusive"),
    ],
)
def test_each_rule_at_its_edges(rule, low, high, verdict):
    assert Claim(effect="e", **{rule: 0.02}).rule(low, high) == verdict


def test_the_rival_is_chosen_on_validation_rows():
    findings = Findings()
    for variant, ne, validation in (("a", 0.9, 0.3), ("b", 1.0, 0.1), ("c", 0.5, 0.2)):
        findings.add("s", variant, {"ne": certain(ne), "validation_log_loss": validation})
    verdict = Claim(gain_of="a", against=["c", "b"], gain=0.1).judge("claim", findings)
    assert (verdict.estimate, verdict.verdict) == (pytest.approx(0.1), "replicated")


def test_a_claim_that_cannot_be_measured_keeps_its_unit():
    verdict = Claim(effect="rate_ratio", at_least=100).judge("claim", Findings())
    assert (verdict.verdict, verdict.unit) == ("not_applicable", "factor")


def test_a_floor_of_zero_is_worded_as_a_floor():
    assert Claim(effect="e", at_least=0).wording["sense"] == "at least"


@pytest.mark.parametrize(
    "measured", [{"cost_of": 4, "against": 8, "metric": "calibraton"}, {"effect": "agein"}]
)
def test_a_claim_about_something_unmeasured_is_an_error(measured):
    study = {"question": "?", "vary": {"trees.max_leaves": [4, 8]}}
    with pytest.raises(InputError, match=r"claims\.c\..*does not measure"):
        parse(AblationStudy, study | {"claims": {"c": measured | {"at_most": 0.1}}}, "a study")


def test_each_fold_picks_its_own_rival_and_counts_by_its_size():
    folds = [Findings(impressions=size) for size in (1.0, 3.0)]
    for fold, chosen in zip(folds, "bc", strict=True):
        for variant, ne in {"a": 0.9, "b": 1.0, "c": 0.9}.items():
            loss = float(variant != chosen)
            fold.add("s", variant, {"ne": certain(ne), "validation_log_loss": loss})
    verdict = Claim(gain_of="a", against=["b", "c"], gain=0.1).judge("claim", Findings(), *folds)
    assert verdict.estimate == pytest.approx(0.025) and verdict.verdict == "smaller"
    assert [fold and round(fold.estimate, 9) for fold in verdict.folds] == [None, 0.1, 0]


OURS = {
    *("bopr_matches_lr", "importance_concentrated", "negative_rate_optimum"),
    *("recalibration_restores", "context_helps_cold_start", "context_needs_freshness"),
}


@pytest.mark.parametrize(
    "files", ["conf/studies/*.yaml", "src/leafclick/migration/format_*/conf/studies/*.base"]
)
def test_our_margins_are_marked_in_the_study_files_of_every_release(files):
    studies = [yaml.safe_load(file.read_text()) for file in ROOT.glob(files)]
    claims = [claim for study in studies for claim in study.get("claims", {}).items()]
    assert len(claims) >= 17
    for name, values in claims:
        ours = name in OURS or values["section"] == "normalization"
        assert Claim(**values).judge(name, Findings()).margin == ("ours" if ours else "paper")


def test_a_threshold_that_was_edited_is_no_longer_the_papers():
    assert Claim(gain_of="hybrid", against="lr", gain=0.01).margin_of("hybrid_beats_lr") == "ours"
