import numpy as np
import pytest

from leafclick.studies.claims import Claim
from leafclick.studies.findings import Findings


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
        findings.add("s", variant, {"ne": np.full(200, ne), "validation_log_loss": validation})
    verdict = Claim(gain_of="a", against=["c", "b"], gain=0.1).judge("claim", findings)
    assert (verdict.estimate, verdict.verdict) == (pytest.approx(0.1), "replicated")
