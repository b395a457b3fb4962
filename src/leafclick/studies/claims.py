"""A claim of the paper, and the verdict that a measured interval gives it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from leafclick.evaluation.bootstrap import Draws, gain, interval
from leafclick.schema import Frozen, NotEnoughData
from leafclick.studies.findings import Cell, Findings, Variant

Word = Literal["replicated", "smaller", "not_replicated", "inconclusive", "not_applicable"]


@dataclass(frozen=True)
class Verdict:
    claim: str
    section: str
    paper: float
    estimate: float | None
    low: float | None
    high: float | None
    verdict: Word
    note: str


class Claim(Frozen, frozen=True):
    section: str = ""
    says: str = ""

    # What is measured: one of these four. The first three compare a variant with `against`.
    gain_of: Variant = None  # how much lower the metric is
    cost_of: Variant = None  # how much higher
    gap_of: Variant = None  # how far off, in either direction
    effect: str | None = None  # something that the study's protocol measures
    against: Variant | tuple[Variant, ...] = None  # of several, the best on validation rows
    metric: str = "ne"
    series: str | None = None  # the study's first, if not given

    # The rule: one of these three.
    gain: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    paper: float | None = None  # the paper's figure, where the rule's is not it

    note: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for keys in (("gain_of", "cost_of", "gap_of", "effect"), ("gain", "at_most", "at_least")):
            if len(self.model_fields_set & set(keys)) != 1:
                raise ValueError(f"give exactly one of {', '.join(keys)}")
        if (self.effect is None) != ("against" in self.model_fields_set):
            raise ValueError("against goes with gain_of, cost_of or gap_of")
        return self

    @property
    def figure(self) -> float:
        figures = (self.paper, self.gain, self.at_most, self.at_least)
        return next(figure for figure in figures if figure is not None)

    @property
    def wording(self) -> dict[str, str]:
        sense = "gain" if self.gain is not None else "about" if self.paper else None
        return {"says": self.says, "sense": sense or ("at least" if self.at_least else "at most")}

    @property
    def subject(self) -> Variant:
        [key] = self.model_fields_set & {"gain_of", "cost_of", "gap_of"}
        return getattr(self, key)

    @property
    def rivals(self) -> tuple[Variant, ...]:
        return self.against if isinstance(self.against, tuple) else (self.against,)

    def judge(self, name: str, findings: Findings) -> Verdict:
        try:
            draws, how = self._measure(findings)
        except NotEnoughData as lack:
            return self.untestable(name, str(lack))
        estimate, low, high = interval(draws)
        note = f"{how} {self.note}".strip()
        return Verdict(
            name, self.section, self.figure, estimate, low, high, self.rule(low, high), note
        )

    def untestable(self, name: str, reason: str) -> Verdict:
        return Verdict(name, self.section, self.figure, None, None, None, "not_applicable", reason)

    def rule(self, low: float, high: float) -> Word:
        """The verdict on a 95% interval.

        >>> Claim(effect="e", gain=0.034).rule(0.001, 0.004)
        'smaller'
        """
        if self.gain is not None:
            if low > 0:
                return "replicated" if high >= self.gain / 2 else "smaller"
            return "inconclusive" if high >= self.gain / 2 else "not_replicated"
        floor = -np.inf if self.at_least is None else self.at_least
        ceiling = np.inf if self.at_most is None else self.at_most
        if floor <= low and high <= ceiling:
            return "replicated"
        return "not_replicated" if low > ceiling or high < floor else "inconclusive"

    def _measure(self, findings: Findings) -> tuple[Draws, str]:
        if self.effect in findings.effects:
            return findings.effects[self.effect]
        if self.effect or not findings.cells:
            reason = findings.gaps.get(self.effect) or findings.gaps.get(None)
            raise NotEnoughData(reason or "; ".join(findings.gaps.values()) or "Not measured.")
        series = self.series or next(iter(findings.cells)).series
        rival = min(self.rivals, key=lambda variant: _validation_loss(findings, series, variant))
        ours, theirs = (findings.get(series, v, self.metric) for v in (self.subject, rival))
        how = f"Against {rival}, the best of the others on validation." if self.rivals[1:] else ""
        if "gain_of" in self.model_fields_set:
            return gain(ours, theirs), how
        cost = ours / theirs - 1
        return (cost if "cost_of" in self.model_fields_set else np.abs(cost)), how


def _validation_loss(findings: Findings, series: str, variant: Variant) -> float:
    return float(findings.cells.get(Cell(series, variant, "validation_log_loss"), [np.inf])[0])
