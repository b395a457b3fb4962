"""A claim's verdict in words, for the report and the sweep's page alike.

Each function takes a verdict as its study wrote it, in `artifacts/studies`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from leafclick.report.wording import amount, bounds, with_interval, words
from leafclick.studies.claims import MORE_DATA, is_under_the_claim

HEADLINE = "hybrid_beats_trees"
MEANINGS = {
    "replicated": "the log supports the claim. For a gain, the interval is above zero and reaches "
    "at least half of the claimed figure.",
    "smaller": "there is a gain, but the whole interval is under half of the claimed figure.",
    "not_replicated": "the log contradicts the claim. For a gain, the interval includes zero or "
    "less, and stays under half of the claimed figure.",
    "inconclusive": "the interval allows both answers.",
    "not_applicable": "this log cannot test the claim.",
}
Judged = Mapping[str, Any]


def title(v: Judged) -> str:
    says = v["says"] or v["claim"]
    where = f" (section {v['section']})" if is_the_papers(v) else ""
    return f"The paper's headline: {says}{where}" if v["claim"] == HEADLINE else says + where


def is_the_papers(v: Judged) -> bool:
    """Whether the paper makes the claim. Even so, the margin that tests it may be ours."""
    return v["section"][:1].isdigit()


def target(v: Judged) -> str:
    """The figure that the claim is judged by, and whose it is."""
    figure = amount(v["threshold"], v["unit"])
    needed = figure if v["sense"] == "gain" else f"{v['sense']} {figure}"
    if v["sense"] == "at least" and v["threshold"] == 0:
        needed = "anything above zero"
    if v["margin"] == "paper":
        return f"The paper found {needed}."
    return f"Our own margin, not the paper's: {needed}."


def shortfall(v: Judged) -> str:
    """A caution for a replicated gain whose whole interval is under the claim. Otherwise empty."""
    if v["verdict"] != "replicated" or not is_under_the_claim(
        v["sense"], v["threshold"], v["high"]
    ):
        return ""
    whose = "the paper's figure" if v["margin"] == "paper" else "our margin"
    return f"The gain is real but smaller: the whole interval is under {whose}."


def label(v: Judged) -> str:
    return "replicated, but under the claim" if shortfall(v) else words(v["verdict"])


def tally(found: Sequence[Judged]) -> str:
    counts = Counter(map(label, found)).most_common()
    return "; ".join(f"{count} {word}" for word, count in counts)


def measurement(v: Judged) -> str:
    """What was measured, on which data, and against which figure."""
    if v["estimate"] is None:
        return str(v["note"])
    return " ".join(filter(None, [result(v), target(v), shortfall(v), _other_days(v)]))


def result(v: Judged) -> str:
    if v["estimate"] is None:
        return f"Not measured: {v['note']}"
    return f"{v['measures']}: {with_interval(bounds(v), v['unit'])}."


def _other_days(v: Judged) -> str:
    """Empty unless the test days differ enough to widen the interval."""
    if not v["other_days"] or tuple(v["other_days"]) == bounds(v):
        return ""
    _, low, high = (amount(end, v["unit"]) for end in v["other_days"])
    return f"Over other days, expect {low} to {high} on average."


def more_data(v: Judged) -> str:
    """What would settle an inconclusive claim."""
    if v["more_data"] is None:
        return (
            "More data would narrow the interval. How much would settle it depends on the true "
            f"value: if the estimate holds, over {MORE_DATA[-1]} times as much."
        )
    return f"If the estimate holds, roughly {v['more_data']} times as much data would settle it."


def headline_in_words(found: Sequence[Judged]) -> str:
    """Empty if its study was not run."""
    for v in found:
        if v["claim"] == HEADLINE and v["estimate"] is not None:
            return (
                "This run also tested the lessons of a well-known paper from Facebook. Its "
                f"headline is that its hybrid model beats trees alone. Here that is {label(v)}: "
                f"the gain is {with_interval(bounds(v))}. {target(v)}"
            )
    return ""
