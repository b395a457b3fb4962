"""What a stalled click stream does to the online model, with the guard and without it."""

from typing import ClassVar

import numpy as np

from leafclick.compute import parallel_map
from leafclick.schema import SECOND, Array, Duration, NotEnoughData, microseconds
from leafclick.stream.trainer import TrainerConfig
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.online_loop import LoopResult, LoopSimulation
from leafclick.studies.study import Study

HEALTHY, GUARDED, UNGUARDED = "no outage", "guard on", "guard off"
MINUTE = 60 * SECOND


class OutageStudy(Study, frozen=True):
    span: Duration
    outage: Duration
    aftermath: Duration
    window: Duration
    publish_every: Duration

    within_row_budget: ClassVar[bool] = False
    metrics: ClassVar[tuple[str, ...]] = ("rows_rejected",)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        healthy = LoopSimulation.of(inputs, findings, microseconds(self.span))
        moments = self._moments(healthy.times)
        bootstrap, start = healthy.bootstrap(inputs, moments), int(moments[0])
        broken = healthy.losing_clicks(start, start + microseconds(self.outage))

        def play(case: tuple[LoopSimulation, bool]) -> LoopResult:
            loop, guarded = case
            return loop.train(loop.join(self.window, moments), TrainerConfig(guarded=guarded))

        cases = {HEALTHY: (healthy, True), GUARDED: (broken, True), UNGUARDED: (broken, False)}
        runs = dict(zip(cases, parallel_map(play, cases.values(), "runs"), strict=True))
        since = np.repeat(moments[:-1] - start, np.diff(np.searchsorted(healthy.times, moments)))
        lost = len(healthy.clicks) - len(broken.clicks)
        findings.notes.append(
            f"The outage is simulated: the {lost:,} clicks of {self.outage} never arrive. Each "
            f"model is measured on the next {self.publish_every} of impressions, against all "
            f"their clicks, until {self.aftermath} after the outage."
        )
        findings.notes.append(_account(runs[GUARDED], start))
        for series, run in runs.items():
            metrics = {"ne": bootstrap.ne(run.p), "calibration": bootstrap.calibration(run.p)}
            findings.add("loop", series, metrics | {"rows_rejected": run.rejected})
        for series in (GUARDED, UNGUARDED):
            _compare(findings, series, runs[series].p, runs[HEALTHY].p, since // MINUTE)
        findings.relate_to("loop", HEALTHY)

    def describe(self, series: str) -> dict[str, str]:
        return {"subset": "the test rows in and after the outage"}

    def answer(self, findings: Findings) -> str:
        healthy = findings.get("loop", HEALTHY, "calibration").estimate
        on, off = (
            findings.get("loop", s, "calibration").estimate / healthy for s in (GUARDED, UNGUARDED)
        )
        return (
            f"Through a simulated outage of {self.outage} and after it, the model predicts "
            f"{on:.0%} of the usual clicks with the guard, and {off:.0%} without."
        )

    def _moments(self, times: Array) -> Array:
        """Each publication from the start of the outage, which is at the middle impression."""
        start = times[len(times) // 2]
        stop = start + microseconds(self.outage) + microseconds(self.aftermath)
        if stop > times[-1]:
            raise NotEnoughData(
                f"The later half of the test rows is too short for an outage of {self.outage} "
                f"and the {self.aftermath} after it."
            )
        return np.arange(start, stop + 1, microseconds(self.publish_every))


def _compare(findings: Findings, series: str, p: Array, healthy: Array, minutes: Array) -> None:
    """The clicks are the same in every run, so a ratio of expected clicks is one of calibration."""
    ratios = {m: p[minutes == m].sum() / healthy[minutes == m].sum() for m in np.unique(minutes)}
    for minute, ratio in ratios.items():
        findings.add(series, None, {"relative_calibration": ratio}, step=int(minute))
    worst = max(ratios.values(), key=lambda ratio: abs(ratio - 1))
    findings.notes.append(
        f"With the {series}, calibration is {p.sum() / healthy.sum():.1%} of that with no outage, "
        f"and {worst:.1%} for the model that is furthest off."
    )


def _account(run: LoopResult, start: int) -> str:
    changes = [
        f"{'reconnected' if alert.connected else 'was disconnected'} at minute "
        f"{(alert.time - start) // MINUTE}"
        for alert in run.alerts
    ]
    if not changes:
        return "The guard did not notice the outage."
    return f"Timed from the start of the outage, the guarded trainer {' and '.join(changes)}."
