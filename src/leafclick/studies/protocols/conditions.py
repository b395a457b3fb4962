"""When does a linear layer on the leaves help? It is tried on trees with one handicap at a time."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Draws, gain
from leafclick.schema import DAY, Array, NotEnoughData, Refresh
from leafclick.studies.ageing import equal_windows
from leafclick.studies.corrections import MOST_UPDATES, Updates
from leafclick.studies.findings import Cell, Findings, Variant
from leafclick.studies.handicaps import Contest, Handicap, Online, contests, tune_trees
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.studies.when_leaves_help import TUNED, advice, explanations
from leafclick.training.data import TrainingData

SETTINGS = {"rows": "share_of_rows", "age": "age_days", "trees": "trees", "online": "handicap"}
WARM_UP = 1  # days at the log's start, whose rows have too little history to grow old trees on
Contests = tuple[Contest, Contest | None]


class Situation(NamedTuple):
    series: str
    variant: Variant
    words: str  # for the table's `note` column, the figures and the advice
    handicap: Handicap


class ConditionsStudy(Study, frozen=True):
    rows: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(min_length=1)
    max_age: PositiveInt
    training_days: PositiveInt
    trees: tuple[PositiveInt, ...] = Field(min_length=1)
    alphas: tuple[PositiveFloat, ...] = Field(min_length=1)
    worthwhile: PositiveFloat

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        data, params, tuned = inputs.data, inputs.params, inputs.tuned["trees"]
        if data.max_rows:  # the pipeline's trees saw more rows than the layers here can
            [tuned] = inputs.run([partial(tune_trees, params, data)], "the tuned trees")
        aged, online = [], None
        with findings.unless_lacking("age"):
            aged = self._aged(data)
        with findings.unless_lacking("online"):
            online = self._online(data, params.serving.refresh, findings)
        unchanged = Situation(*TUNED, "tuned trees on all rows", Handicap())
        situations, jobs = [], []
        for series in ([unchanged], self._sampled(), aged, self._few()):
            for situation in series:  # the layer keeps learning under each one's worst handicap
                learns = online if situation is series[-1] else None
                job = partial(contests, situation.handicap, params, tuned, data, learns)
                situations.append(situation)
                jobs.append(partial(_or_reason, job))
        _record(situations, inputs.run(jobs, "forests"), inputs.bootstrap, findings)
        findings.notes += explanations(findings)

    def answer(self, findings: Findings) -> str:
        return advice(findings, self.worthwhile)

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": SETTINGS[series]}

    def _sampled(self) -> list[Situation]:
        return [
            Situation("rows", share, f"trees on {100 * share:g}% of the rows", Handicap(share))
            for share in sorted(set(self.rows), reverse=True)
        ]

    def _aged(self, data: TrainingData) -> list[Situation]:
        """The freshest trees, and the oldest that the log allows."""
        end = data.times[data.split.validation_start - 1] + 1
        span = (end - data.times[0]) / DAY
        oldest = min(self.max_age, round(span) - self.training_days - WARM_UP)
        windows = equal_windows(data, end, [0, max(oldest, 0)], self.training_days)
        if len(windows) < 2:
            raise NotEnoughData(
                f"The training rows span {span:.1f} days: too few to vary the trees' age."
            )
        situations = []
        for age, window in windows.items():
            when = f"{age}-day-old" if age else "fresh"
            words = f"{when} trees on {_counted(self.training_days, 'day')} of rows"
            situations.append(Situation("age", age, words, Handicap(window=window)))
        return situations

    def _few(self) -> list[Situation]:
        return [
            Situation("trees", n, f"at most {_counted(n, 'tree')}", Handicap(max_trees=n))
            for n in sorted(set(self.trees), reverse=True)
        ]

    def _online(self, data: TrainingData, refresh: Refresh, findings: Findings) -> Online:
        if Updates.of(data, refresh).is_thinned:
            findings.notes.append(
                f"A layer that keeps learning gets at most {MOST_UPDATES:,} updates here, which is "
                f"fewer than a refresh of {refresh} would give it."
            )
        if data.schema.timezone is None:
            findings.notes.append(
                f"The log has no timestamps, so the refresh of {refresh} counts a row as a second."
            )
        return Online(refresh, self.alphas)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _or_reason(job: Callable[[], Contests]) -> Contests | str:
    try:
        return job()
    except NotEnoughData:
        return "These trees' rows do not hold both a click and a non-click."


def _record(
    situations: list[Situation],
    results: list[Contests | str],
    bootstrap: Bootstrap,
    findings: Findings,
) -> None:
    """The first situation is that of the tuned trees."""

    def add(series: str, variant: Variant, words: str, metrics: dict[str, Draws]) -> None:
        findings.add(series, variant, metrics)
        findings.labels |= {Cell(series, variant, metric): words for metric in metrics}

    measured = []
    for situation, result in zip(situations, results, strict=True):
        if isinstance(result, str):
            findings.gaps[situation.series, situation.variant] = result
        else:
            measured.append((situation, *result))
    _, tuned_frozen, tuned_learning = measured[0]
    for (series, variant, words, _), frozen, _ in measured:
        gains = _gains(frozen, tuned_frozen, bootstrap)
        if series == "age" and (fresh := findings.cells.get(Cell("age", 0, "gain"))) is not None:
            gains["gain_of_age"] = gains["gain"] - fresh
        add(series, variant, words, gains)
    for (series, variant, words, _), frozen, learning in measured:
        if learning and tuned_learning:
            gains = _gains(learning, tuned_learning, bootstrap)
            gains["gain_over_frozen"] = gain(gains["ne"], bootstrap.ne(frozen.hybrid))
            name = "tuned" if (series, variant) == TUNED else f"{series} {variant}"
            add("online", name, f"{words}, layer learning", gains)


def _gains(contest: Contest, tuned: Contest, bootstrap: Bootstrap) -> dict[str, Draws]:
    hybrid = bootstrap.ne(contest.hybrid)
    constant = bootstrap.ne(np.full(len(contest.hybrid), bootstrap.background_ctr))

    def gain_over(*versions: Array) -> Draws:
        """Over the best of these, so that a correction that backfires is no gain for the hybrid.
        Nor is undoing trees that fit only noise, and so are worse than a constant."""
        rivals = [*map(bootstrap.ne, versions), constant]
        return gain(hybrid, min(rivals, key=lambda ne: ne.estimate))

    return {
        "ne": hybrid,
        "gain": gain_over(contest.as_grown, contest.levelled),
        "gain_over_retuned": gain_over(contest.as_grown, contest.levelled, contest.retuned),
        "gain_over_tuned": gain_over(tuned.as_grown, tuned.levelled),
        "gain_of_level": gain(bootstrap.ne(contest.levelled), bootstrap.ne(contest.as_grown)),
    }
