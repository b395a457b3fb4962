"""What every study file holds. A protocol adds its own keys, and says how the study runs."""

from pydantic import Field

from leafclick.config import Config
from leafclick.schema import Frozen
from leafclick.studies.claims import Claim, Verdict
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.lab import Lab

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

    def check(self, settings: Config) -> None:
        """Refuse, before anything is trained, a study that these settings cannot run."""

    def run(self, lab: Lab, findings: Findings) -> None:
        raise NotImplementedError

    def conduct(self, lab: Lab) -> tuple[Findings, list[Verdict]]:
        findings = Findings()
        with findings.unless_lacking(None):
            self.run(lab, findings)
        findings.notes += lab.budget_note()
        return findings, [self._judge(name, findings, lab) for name in self.claims]

    def _judge(self, name: str, findings: Findings, lab: Lab) -> Verdict:
        labels = lab.measured.labels[lab.measured.split.test]
        clicks = int(labels.sum())
        rarer, kind = min((clicks, "clicks"), (len(labels) - clicks, "non-clicks"))
        if rarer < FEWEST_CLICKS:
            reason = f"The test rows hold {rarer} {kind}, and a verdict needs {FEWEST_CLICKS}."
            return self.claims[name].untestable(name, reason)
        return self.claims[name].judge(name, findings)
