"""A claim of the paper, and the verdict that a measured interval gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from leafclick.evaluation.folds import pool
from leafclick.evaluation.intervals import Interval, gain, interval, on_other_days
from leafclick.schema import Frozen, NotEnoughData
from leafclick.studies.findings import Cell, Effect, Findings, Variant

Word = Literal["replicated", "smaller", "not_replicated", "inconclusive", "not_applicable"]
COMPARISONS = {
    "gain_of": "Gain in {metric} of {subject} over {rival}",
    "cost_of": "Cost in {metric} of {subject} against {rival}",
    "gap_of": "Gap in {metric} between {subject} and {rival}",
}
RULES = ("gain", "at_most", "at_least")
MORE_DATA = (2, 3, 5, 10, 20, 50, 100)
Margin = Literal["paper", "ours"]
# The thresholds that the paper itself gives. Any other is ours, or the user's.
PAPER_THRESHOLDS = {
    "hybrid_beats_trees": 0.034,
    "hybrid_beats_lr": 0.029,
    "fresh_beats_stale": 0.01,
    "per_coordinate_best": 0.003,
    "per_weight_worst": 0.049,
    "trees_saturate": 0.001,
    "historical_beats_contextual": 0.037,
    "tenth_of_data_suffices": 0.01,
}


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
    measures: str = ""  # what the estimate is of
    unit: str = "share"
    margin: Margin = "ours"  # whose threshold it was judged by
    more_data: int | None = None  # how many times the data would settle an inconclusive claim
    folds: tuple[Interval | None, ...] = ()  # each test period's, if there are several
    other_days: Interval | None = None  # what to expect on them, if there are enough test days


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
    variants: str = "{}"  # how the report names a variant, such as "{} trees"

    # The rule: one of these three.
    gain: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    paper: float | None = None  # the paper's figure, where the rule's is not it
    margin: Margin | None = None  # whose the threshold is; see `margin_of`

    data: str | None = None  # what it is tested on, if not the log
    figure: PositiveInt = 1  # which of the study's figures shows it
    note: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for keys in ((*COMPARISONS, "effect"), RULES):
            if len(self.model_fields_set & set(keys)) != 1:
                raise ValueError(f"give exactly one of {', '.join(keys)}")
        if self.threshold is None:
            raise ValueError(f"{self._given(RULES)} needs a number")
        if (self.effect is None) != ("against" in self.model_fields_set):
            raise ValueError("against goes with gain_of, cost_of or gap_of")
        return self

    @property
    def threshold(self) -> float:
        return getattr(self, self._given(RULES))

    @property
    def unit(self) -> Literal["share", "factor"]:
        """Of the threshold and of the estimate."""
        return "factor" if self.effect and self.effect.endswith("_ratio") else "share"

    @property
    def subject(self) -> Variant:
        return getattr(self, self._given(COMPARISONS))

    @property
    def rivals(self) -> tuple[Variant, ...]:
        return self.against if isinstance(self.against, tuple) else (self.against,)

    @property
    def wording(self) -> dict[str, Any]:
        """What the report needs to state the claim and its rule."""
        rule = {"sense": self._given(RULES).replace("_", " "), "threshold": self.threshold}
        return self.model_dump(include={"says", "data", "figure"}) | rule | {"limits": self.limits}

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The least and the most that the estimate can be, where it has such bounds."""
        if self.effect and self.effect.endswith("_share"):
            return 0, 1
        return (0 if "gap_of" in self.model_fields_set else None), None

    def margin_of(self, name: str) -> Margin:
        """Unless the study's file says, a threshold is the paper's only if the paper gives it."""
        return self.margin or ("paper" if PAPER_THRESHOLDS.get(name) == self.threshold else "ours")

    def judge(self, name: str, *folds: Findings) -> Verdict:
        """Pool the folds that can test it. Each picks its rival on its own validation rows."""
        effects: list[Effect | None] = []
        folds = folds if self.data is None else folds[-1:]
        for findings in folds:
            try:
                effects.append(self._measure(findings))
            except NotEnoughData as lack:
                effects.append(None)
                reason = str(lack)
        found = [(e, f.impressions) for e, f in zip(effects, folds, strict=True) if e is not None]
        verdict = partial(
            Verdict, name, self.section, self._paper, unit=self.unit, margin=self.margin_of(name)
        )
        if not found:
            return verdict(None, None, None, "not_applicable", reason)
        last = found[-1][0]
        draws = pool([e.draws for e, _ in found], [size for _, size in found])
        pooled = self._in_unit(interval(draws))
        if np.isnan(pooled.low):
            return verdict(None, None, None, "not_applicable", "Too few users clicked.")
        word = self.rule(pooled.low, pooled.high)
        each = tuple(e and self._in_unit(interval(e.draws)) for e in effects) if folds[1:] else ()
        note = f"{last.note} {self.note}".strip()
        more = self.more_data(pooled) if word == "inconclusive" else None
        expected = on_other_days(draws)
        expected = expected and self._in_unit(expected)
        return verdict(
            *pooled, word, note, last.measures, more_data=more, folds=each, other_days=expected
        )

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

    def more_data(self, found: Interval) -> int | None:
        """The factor that would settle it, if the estimate held and the interval fell as its root.

        >>> Claim(effect="e", at_most=0.02).more_data(Interval(0.01, -0.02, 0.04))
        10
        """
        for factor in MORE_DATA:
            bounds = found.estimate + (np.array(found[1:]) - found.estimate) / np.sqrt(factor)
            if self.rule(*bounds) != "inconclusive":
                return factor
        return None

    @property
    def _paper(self) -> float:
        return self.threshold if self.paper is None else self.paper

    def _given(self, keys: Sequence[str] | dict[str, str]) -> str:
        [key] = self.model_fields_set & set(keys)
        return key

    def _in_unit(self, found: Interval) -> Interval:
        if "gap_of" in self.model_fields_set:
            return found.absolute()
        return Interval(*(10**end for end in found)) if self.unit == "factor" else found

    def _measure(self, findings: Findings) -> Effect:
        if findings.too_thin and self.data is None:
            raise NotEnoughData(findings.too_thin)
        if self.effect in findings.effects:
            return findings.effects[self.effect]
        if self.effect or not findings.cells:
            reason = findings.gaps.get(self.effect) or findings.gaps.get(None)
            raise NotEnoughData(reason or "; ".join(findings.gaps.values()) or "Not measured.")
        series = self.series or next(iter(findings.cells)).series
        rival = min(self.rivals, key=lambda variant: _validation_loss(findings, series, variant))
        ours, theirs = (findings.get(series, v, self.metric) for v in (self.subject, rival))
        comparison = self._given(COMPARISONS)
        measures = COMPARISONS[comparison].format(
            metric="NE" if self.metric == "ne" else self.metric,
            subject=self.variants.replace("{}", str(self.subject)),
            rival=self.variants.replace("{}", str(rival)),
        )
        how = f"Against {rival}, the best of the others on validation." if self.rivals[1:] else ""
        return Effect(gain(ours, theirs) * (1 if comparison == "gain_of" else -1), measures, how)


def is_under_the_claim(sense: str, threshold: float, high: float) -> bool:
    """Whether a gain's whole interval is under the claimed figure. Half of it still replicates."""
    return sense == "gain" and high < threshold


def _validation_loss(findings: Findings, series: str, variant: Variant) -> float:
    loss = findings.cells.get(Cell(series, variant, "validation_log_loss"))
    return np.inf if loss is None else loss.estimate
