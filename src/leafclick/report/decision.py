"""The opening section: whether to ship the model, and the evidence. It needs no study."""

from leafclick.report import calibration, segments, verdicts
from leafclick.report.blocks import Block, Bullets, Paragraph, Section
from leafclick.report.results import Results
from leafclick.report.wording import (
    Bounds,
    better_or_worse,
    bounds,
    clearly_above,
    clearly_below,
    code,
    has_interval,
    listed,
    percent,
)
from leafclick.schema import SECOND, microseconds

BEST = code("best")
SAVED = f"{BEST}, saved in {code('artifacts/model')}"
RIVALS = {
    "baseline": "your current model",
    "popularity": "going by each item's recent click rate",
    "constant": "always predicting the average click rate",
    "trees": "a tuned LightGBM model on the same features",
}
LEAK = "may give the label away"  # in the warning about such a column


def section(results: Results) -> Section:
    what = (
        f"{BEST} is the model that this run chose. For each item shown, it predicts the "
        "probability of a click."
    )
    blocks: list[Block] = [Paragraph(verdict(results), "decision"), Paragraph(what)]
    blocks += [Paragraph(warning, "warning") for warning in _warnings(results)]
    if steps := calibration.remedy(results):
        blocks += [Paragraph("What to do about its probabilities", "heading"), Bullets(steps)]
    blocks += [*_quality(results), *_caveats(results)]
    if headline := verdicts.headline_in_words(results.verdicts):
        blocks.append(Paragraph(headline))
    return Section("advice", "What to do", blocks)


def verdict(results: Results) -> str:
    """A plain “Ship” only if nothing on the page speaks against it."""
    gains = {
        model: results.gain_over(model, pooled=model in results.overall["models"])
        for model in results.metrics["models"]
        if model != "best"
    }
    if any(LEAK in warning for warning in results.summary["warnings"]):
        return (
            f"Do not ship {SAVED}, until you have checked the warning below: a column may give "
            "the answer away, which would make every figure here too good."
        )
    if "baseline" in gains and clearly_below(gains["baseline"]):
        return f"Keep your current model: it beats {SAVED}."
    if gains["constant"][0] <= 0:
        return f"Do not ship {SAVED}: it does no better than {RIVALS['constant']}."
    if "popularity" in gains and clearly_below(gains["popularity"]):
        return f"Do not ship {SAVED}: it does worse than {RIVALS['popularity']}."
    if "baseline" in gains and not clearly_above(gains["baseline"]):
        return f"This log cannot tell your current model from {SAVED}. Test on more days."
    if not clearly_above(gains["constant"]):
        return f"Test {SAVED}, on more rows before you ship it: its lead could be chance."
    return _qualified(results, gains)


def _qualified(results: Results, gains: dict[str, Bounds]) -> str:
    """The decision for a model that beats what you have."""
    if error := calibration.worst_error(results):
        if error.beyond_chance:
            return f"Use {SAVED}, only to rank items for now: it {error.in_words}."
        return (
            f"Check the probabilities of {SAVED}, before you ship it: it {error.in_words}, though "
            "that could be chance."
        )
    if better := [code(model) for model, gain in gains.items() if clearly_below(gain)]:
        return f"You can ship {SAVED}, but {listed(better)} did better on the test rows."
    if "popularity" in gains and not clearly_above(gains["popularity"]):
        return f"You can ship {SAVED}, but it is not clearly better than {RIVALS['popularity']}."
    return f"Ship {SAVED}."


def _warnings(results: Results) -> list[str]:
    warnings = list(results.summary["warnings"])
    if (folds := len(results.setup["folds"])) < (wanted := results.setup["folds_wanted"]):
        warnings.append(f"The log is long enough for {folds} of the {wanted} folds asked for.")
    return warnings


def _quality(results: Results) -> list[Block]:
    models, periods = results.metrics["models"], len(results.setup["folds"])
    where = "In the last test period" if periods > 1 else "On the test rows"
    ne = (
        f"{where}, {BEST} has an NE of {models['best']['ne']:.4f}, against "
        f"{models['constant']['ne']:.4f} for {RIVALS['constant']}."
    )
    scope = f"Over the {periods} test periods together, " if periods > 1 else ""
    gains = [
        better_or_worse(results.gain_over(model, pooled=True), name)
        for model, name in RIVALS.items()
        if model in results.overall["models"]
    ]
    heading = Paragraph("How good it is", "heading")
    return [heading, Paragraph(ne), Paragraph(f"{scope}{BEST} is:"), Bullets(gains)]


def _caveats(results: Results) -> list[Block]:
    facts = [
        calibration.in_words(results),
        _other_days(results),
        segments.losses_in_words(results),
        _refresh(results),
    ]
    return [Paragraph("What to keep in mind", "heading"), Bullets(list(filter(None, facts)))]


def _other_days(results: Results) -> str:
    """The intervals above say what happened on the test days. This says what to expect next."""
    expected = results.overall["other_days"]
    rival = "baseline" if "baseline" in results.overall["models"] else "constant"
    if not expected or not has_interval(bounds(expected, "calibration")):
        return "These figures are for the test rows, which cannot say what to expect on other days."
    _, least, most = bounds(expected, f"gain_over_{rival}")
    _, low, high = bounds(expected, "calibration")
    return (
        "These figures are for the test days. On average over other days like them, expect a "
        f"gain of {percent(least)} to {percent(most)} over {RIVALS[rival]}, and a calibration of "
        f"{low:.2f} to {high:.2f}."
    )


def _refresh(results: Results) -> str:
    refresh, never = results.setup["refresh"], results.metrics.get("never_refreshed")
    if refresh == "never":
        return "These results assume that the model is never updated with new clicks."
    period = refresh
    if not results.declared["time"]:  # a row then counts as a second
        period = f"{microseconds(refresh) // SECOND:,} rows"
    text = f"These results assume that you run {code('leafclick update')} every {period}."
    if refresh == "0s":
        text = "These results assume an update after every row, which needs the live loop."
    if never is None:
        return text
    cost, low, high = bounds(never, "cost")
    if low == high == 0:
        return f"{text} No update changed a test row's score, so this run cannot say what they add."
    change = better_or_worse((-cost, -high, -low), "with those updates")
    return f"{text} Never updated, {BEST} is {change}."
