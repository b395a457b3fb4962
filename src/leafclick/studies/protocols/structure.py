"""The pipeline's own models (He et al., section 3.1)."""

from collections.abc import Mapping
from typing import ClassVar

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import gain, interval
from leafclick.model.predictor import Predictor
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.training.rows import Rows


class StructureStudy(Study, frozen=True):
    within_row_budget: ClassVar[bool] = False

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        models = {name: inputs.measured[name] for name in ("lr", "trees", "hybrid")}
        compare(models, inputs.data.test, inputs.bootstrap, findings, "model")
        findings.relate_to("model", "trees")

    def answer(self, findings: Findings) -> str:
        alone = min(("lr", "trees"), key=lambda name: findings.get("model", name).estimate)
        size = interval(gain(*(findings.get("model", m, "relative_ne") for m in ("hybrid", alone))))
        word = "Yes" if size.low > 0 else "No" if size.high < 0 else "Not measurably"
        return (
            f"{word}. The gain in NE of the hybrid over {alone}, the better of the two alone, is "
            f"{size.text()}."
        )


def compare(
    models: Mapping[str, Predictor],
    test: Rows,
    bootstrap: Bootstrap,
    findings: Findings,
    series: str,
) -> None:
    for name, model in models.items():
        p = model.probabilities(test.matrix)
        findings.add(series, name, {"ne": bootstrap.ne(p), "calibration": bootstrap.calibration(p)})
