"""What a sweep found: each claim pooled over its runs, and runs on the same rows compared."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from leafclick.evaluation.intervals import Draws, Interval, gain, interval
from leafclick.evaluation.pooling import Pooled, pool_logs, pool_runs
from leafclick.report import verdicts
from leafclick.report.wording import bounds
from leafclick.studies.claims import Claim

CLAIM_COLUMNS = [
    "run",
    "claim",
    "estimate",
    "low",
    "high",
    "verdict",
    "threshold",
    "margin",
    "by_log",
]
PAIR_COLUMNS = ["run", "against", "model", "gain", "low", "high"]
ON_A_LOG = {
    "replicated": "holds",
    "smaller": "holds with a much smaller gain",
    "not_replicated": "fails",
    "inconclusive": "is undecided",
}


@dataclass(frozen=True)
class Outcome:
    """One finished job."""

    overrides: tuple[str, ...]
    experiment: str  # its name in DVC and in MLflow
    dataset: str
    simulated: bool
    test_rows: str  # a digest, which runs with the same test rows share
    ne: Mapping[str, float]  # by model
    draws: Mapping[str, Draws]  # of NE, paired with those of the runs that share the test rows
    claims: Mapping[str, Mapping[str, Any]]  # each one's verdict and wording, as its study wrote
    conditions: Sequence[Mapping[str, Any]] = ()  # that study's rows, if they support a verdict

    @property
    def label(self) -> str:
        return " ".join(self.overrides)

    def effect(self, claim: str) -> Interval | None:
        found = self.claims.get(claim)
        return Interval(*bounds(found)) if found and None not in bounds(found) else None


@dataclass(frozen=True)
class Evidence:
    """Everything that a sweep measured of one claim."""

    name: str
    claim: Mapping[str, Any]
    measures: str  # what the estimates are of
    runs: dict[str, dict[tuple[str, ...], Interval]]  # by log, then by overrides
    logs: dict[str, Interval]
    pooled: Pooled | None  # None if no run could measure it

    @property
    def title(self) -> str:
        return verdicts.title(self.claim)

    @property
    def unit(self) -> str:
        return self.claim["unit"]

    @property
    def verdict(self) -> str:
        return self.judge(self.pooled.interval) if self.pooled else "not_applicable"

    @property
    def label(self) -> str:
        """The pooled verdict, as the page words it."""
        return self.label_of(self.pooled.interval) if self.pooled else "not applicable"

    @property
    def verdicts_by_log(self) -> str:
        """Such as "Holds on 4 of 5 logs, fails on 1"."""
        counts, logs = Counter(map(self.judge, self.logs.values())), len(self.logs)
        found = [(phrase, counts[word]) for word, phrase in ON_A_LOG.items() if counts[word]]
        if not found:
            return ""
        (phrase, count), *others = found
        first = f"{phrase.removeprefix('is ')} on {count} of {logs} log{'s' if logs > 1 else ''}"
        return ", ".join([first.capitalize(), *(f"{phrase} on {n}" for phrase, n in others)])

    def label_of(self, found: Interval) -> str:
        return verdicts.label({**self.claim, "verdict": self.judge(found), "high": found.high})

    def judge(self, found: Interval) -> str:
        rule = {self.claim["sense"].replace(" ", "_"): self.claim["threshold"]}
        return Claim(effect=self.name, **rule).rule(found.low, found.high)


def weigh_claims(outcomes: Sequence[Outcome]) -> list[Evidence]:
    claims = {
        name: {"claim": name, "margin": "ours", "limits": (None, None), **claim}
        for run in outcomes
        for name, claim in run.claims.items()
    }
    in_order = sorted(claims, key=lambda name: claims[name]["section"] or "~")
    logs = by_log(outcomes)
    return [_weigh(name, claims[name], logs) for name in in_order]


def _weigh(name: str, claim: Mapping[str, Any], logs: dict[str, list[Outcome]]) -> Evidence:
    """A factor is pooled as its logarithm."""
    into, back = (np.log10, lambda x: 10**x) if claim["unit"] == "factor" else (float, float)

    def scaled(found: Interval, scale: Callable[[float], float]) -> Interval:
        return Interval(*(float(scale(value)) for value in found))

    def unscaled(found: Interval) -> Interval:
        floor, ceiling = claim["limits"]
        return scaled(found, back).clipped(
            -np.inf if floor is None else floor, np.inf if ceiling is None else ceiling
        )

    runs = {
        log: measured
        for log, found in logs.items()
        if (measured := {run.overrides: e for run in found if (e := run.effect(name))})
    }
    within = {log: pool_runs([scaled(e, into) for e in runs[log].values()]) for log in runs}
    pooled = None
    if within:
        effect, tau, i_squared = pool_logs(list(within.values()))
        pooled = Pooled(unscaled(effect), None if tau is None else back(tau), i_squared)
    measures = _measures(name, [run for found in logs.values() for run in found])
    each_log = {log: unscaled(within[log]) for log in runs}
    return Evidence(name, claim, measures, runs, each_log, pooled)


def _measures(name: str, runs: Sequence[Outcome]) -> str:
    """Runs word it differently where each picks its rival on its own validation rows."""
    stated = Counter(run.claims[name].get("measures") for run in runs if run.effect(name))
    commonest = max(stated, key=stated.__getitem__, default=None) or "The effect"
    return commonest if len(stated) < 2 else f"{commonest}, or each run's equivalent"


def by_log(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """Runs are on one log if they share a dataset file, or have the same test rows."""
    names: dict[str, str] = {}
    logs = defaultdict(list)
    for run in outcomes:
        own = run.dataset + (" (simulated)" if run.simulated and run.dataset != "simulated" else "")
        name = names.get(run.dataset) or names.get(run.test_rows) or own
        names[run.dataset] = names[run.test_rows] = name
        logs[name].append(run)
    return dict(logs)


def claim_table(outcomes: Sequence[Outcome], evidence: Sequence[Evidence]) -> pd.DataFrame:
    rows, unmeasured = [], (np.nan,) * 3
    for found in evidence:
        rule = found.claim["threshold"], found.claim["margin"]
        for run in outcomes:
            if own := run.claims.get(found.name):
                effect = run.effect(found.name) or unmeasured
                rows.append((run.label, found.name, *effect, own["verdict"], *rule, ""))
        pooled = found.pooled.interval if found.pooled else unmeasured
        rows.append(("pooled", found.name, *pooled, found.verdict, *rule, found.verdicts_by_log))
    return pd.DataFrame(rows, columns=CLAIM_COLUMNS)


def pairs(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Outcome, dict[str, Interval]]]:
    """Each run, an earlier one with the same test rows, and each model's gain over that one."""
    for earlier, run in combinations(outcomes, 2):
        if run.test_rows == earlier.test_rows:
            shared = [model for model in run.draws if model in earlier.draws]
            yield run, earlier, {m: interval(gain(run.draws[m], earlier.draws[m])) for m in shared}


def pair_table(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [
        (run.label, earlier.label, model, *found)
        for run, earlier, gains in pairs(outcomes)
        for model, found in gains.items()
    ]
    return pd.DataFrame(rows, columns=PAIR_COLUMNS)
