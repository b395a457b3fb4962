"""What every study file holds. A protocol adds its own keys, and says how the study runs."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from leafclick.schema import Frozen
from leafclick.studies.claims import Claim, Verdict
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.inputs import StudyInputs
from leafclick.training.recipes import TrainingConfig
from leafclick.training.rows import Rows

FEWEST_CLICKS = 100  # in the test rows; with fewer, bootstrap intervals cannot be trusted


class Figure(Frozen, frozen=True):
    metric: str = "relative_ne"
    x: str = "Variant"
    y: str = "NE, relative to the reference"
    series: tuple[str, ...] = ()  # all of them, if not given
    data: str | None = None  # what was measured, if not the log
    log_x: bool = False
    log_y: bool = False
    paper: dict[str, tuple[tuple[Variant, float], ...]] = Field(default_factory=dict)


class Study(Frozen, frozen=True):
    question: str
    protocol: str = "ablation"
    claims: dict[str, Claim] = Field(default_factory=dict)
    figures: tuple[Figure, ...] = (Figure(),)

    within_row_budget: ClassVar[bool] = True  # whether `study.max_rows` thins its rows

    def check(self, training: TrainingConfig) -> None:
        """Refuse, before anything is trained, a study that these settings cannot run."""

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        raise NotImplementedError

    def conduct(self, inputs: StudyInputs) -> tuple[Findings, list[Verdict]]:
        findings = Findings()
        with findings.unless_lacking(None):
            self.run(inputs, findings)
        return findings, [self._judge(name, findings, inputs.data.test) for name in self.claims]

    def _judge(self, name: str, findings: Findings, test: Rows) -> Verdict:
        clicks, others = np.count_nonzero(test.labels), np.count_nonzero(1 - test.labels)
        rarer, kind = min((clicks, "clicks"), (others, "non-clicks"))
        if rarer < FEWEST_CLICKS:
            reason = f"The test rows hold {rarer} {kind}, and a verdict needs {FEWEST_CLICKS}."
            return self.claims[name].untestable(name, reason)
        return self.claims[name].judge(name, findings)
