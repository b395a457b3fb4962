"""The pipeline's own models, side by side (He et al., section 3.1)."""

from leafclick.studies.findings import Findings
from leafclick.studies.lab import Lab
from leafclick.studies.plan import Study


class Plan(Study, frozen=True):
    def run(self, lab: Lab, findings: Findings) -> None:
        compare(lab, findings, "model", {name: name for name in ("lr", "trees", "hybrid")})
        findings.relate_to("model", "trees")


def compare(lab: Lab, findings: Findings, series: str, models: dict[str, str]) -> None:
    """Measure models that the pipeline fitted, each under a label, on all of the test rows."""
    bootstrap = lab.resample(lab.full)
    for label, name in models.items():
        p = lab.predictor(name).probabilities(lab.full.test_matrix)
        findings.add(
            series, label, {"ne": bootstrap.ne(p), "calibration": bootstrap.calibration(p)}
        )
