"""How long the joiner should wait for a click (He et al., section 4)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from leafclick.compute import parallel_map
from leafclick.schema import SECOND, Duration, microseconds
from leafclick.stream.trainer import TrainerConfig
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.online_loop import SIMULATED_DELAYS, LoopResult, LoopSimulation, Release
from leafclick.studies.study import Study

# The guard is off: it would rightly take the shortest windows for a broken click stream.
TRAINERS = {
    "corrected for coverage": TrainerConfig(guarded=False),
    "not corrected": TrainerConfig(guarded=False, coverage_correction=False),
}


class JoinWindowStudy(Study, frozen=True):
    windows: tuple[Duration, ...] = Field(min_length=1)
    span: Duration
    publications: int = Field(ge=2)

    within_row_budget: ClassVar[bool] = False
    metrics: ClassVar[tuple[str, ...]] = ("coverage", "rows_held")

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        loop = LoopSimulation.of(inputs, findings, microseconds(self.span))
        first, last = loop.times[[0, -1]]
        moments = first + np.arange(self.publications + 1) * (last + 1 - first) // self.publications
        bootstrap = loop.bootstrap(inputs, moments)

        def play(window: str) -> tuple[list[Release], dict[str, LoopResult]]:
            releases = loop.join(window, moments)
            return releases, {name: loop.train(releases, how) for name, how in TRAINERS.items()}

        windows = {_seconds(window): window for window in self.windows}
        played = parallel_map(play, windows.values(), "windows")
        for seconds, (releases, runs) in zip(windows, played, strict=True):
            findings.add("joiner", seconds, _cost(releases))
            for series, run in runs.items():
                metrics = {"ne": bootstrap.ne(run.p), "calibration": bootstrap.calibration(run.p)}
                findings.add(series, seconds, metrics)
        findings.relate_to("not corrected", max(windows))
        minutes = (moments[1] - moments[0]) / SECOND / 60
        findings.notes.append(
            f"The trainer publishes every {minutes:.0f} minutes, and each model is measured on the "
            "impressions that follow it, against all their clicks, late ones included."
        )

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": "window_seconds", "subset": f"the first {self.span} of the test rows"}

    def answer(self, findings: Findings) -> str:
        joined = (
            f"{findings.get('joiner', _seconds(window), 'coverage').estimate:.1%} in {window}"
            for window in self.windows
        )
        answer = f"Of the clicks, the joiner catches {', '.join(joined)}."
        if SIMULATED_DELAYS in findings.notes:
            answer += " That is for simulated delays, since the log has no click times."
        return answer


def _seconds(window: str) -> int | float:
    seconds = microseconds(window) / SECOND
    return int(seconds) if seconds.is_integer() else seconds


def _cost(releases: list[Release]) -> dict[str, float]:
    """The most impressions that waited at any publication, and the share of clicks caught."""
    held, coverage = max(release.held for release in releases), releases[-1].counts.coverage
    return {"rows_held": held} | ({} if coverage is None else {"coverage": coverage})
