"""What every study file holds. A protocol adds its own keys, and says how the study runs."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from leafclick.schema import Frozen
from leafclick.studies.claims import Claim
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.inputs import StudyInputs
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig

FEWEST_CLICKS = 100  # in the test rows; with fewer, bootstrap intervals cannot be trusted
METRICS = ("ne", "relative_ne", "calibration", "validation_log_loss")


class Figure(Frozen, frozen=True):
    metric: str = "relative_ne"
    x: str = "Variant"
    y: str = "NE, relative to the reference"
    series: tuple[str, ...] = ()  # all of them, if not given
    data: str | None = None  # what was measured, if not the log
    log_x: bool = False
    log_y: bool = False
    y_max: PositiveFloat | None = None  # curves run off the figure above this
    paper: dict[str, tuple[tuple[Variant, float], ...]] = Field(default_factory=dict)


class Study(Frozen, frozen=True):
    question: str
    protocol: str = "ablation"
    claims: dict[str, Claim] = Field(default_factory=dict)
    figures: tuple[Figure, ...] = (Figure(),)

    within_row_budget: ClassVar[bool] = True  # whether `study.max_rows` thins its rows
    metrics: ClassVar[tuple[str, ...]] = ()  # what a claim may name, beside METRICS
    effects: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _check_claims(self) -> Self:
        for name, claim in self.claims.items():
            for key, known in (("metric", METRICS + self.metrics), ("effect", self.effects)):
                if (value := getattr(claim, key)) is not None and value not in known:
                    raise ValueError(
                        f"claims.{name}.{key}: this study does not measure {value!r}. "
                        f"Choose from: {', '.join(known) or 'nothing; use gain_of or cost_of'}"
                    )
        return self

    def check(self, training: TrainingConfig) -> None:
        """Refuse, before anything is trained, a study that these settings cannot run."""

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        raise NotImplementedError

    def answer(self, findings: Findings) -> str:
        """The answer to `question`. With none, the report gives the verdicts or recommendation."""
        return ""

    def describe(self, series: str) -> dict[str, str]:
        """For tracking: the `setting` that its variants are values of; its `subset` of the test
        rows, if not all of them; and its `dataset`, if not the log."""
        return {}

    def conduct(self, inputs: StudyInputs) -> Findings:
        thin = _too_thin(inputs.data.test, "test", "verdict")
        findings = Findings(too_thin=thin, impressions=inputs.bootstrap.rows.estimate)
        with findings.unless_lacking(None):
            self.run(inputs, findings)
        if doubt := _too_thin(inputs.data.validation, "validation", "recommendation"):
            findings.choices = [c.model_copy(update={"doubt": doubt}) for c in findings.choices]
        return findings


def _too_thin(rows: Rows, part: str, purpose: str) -> str:
    clicks, others = np.count_nonzero(rows.labels), np.count_nonzero(1 - rows.labels)
    rarer, kind = min((clicks, "clicks"), (others, "non-clicks"))
    if rarer >= FEWEST_CLICKS:
        return ""
    return f"The {part} rows hold {rarer} {kind}, and a {purpose} needs {FEWEST_CLICKS}."
