"""The opening section: what to ship, and what to change."""

import shlex
from dataclasses import replace
from functools import partial

from leafclick.report import segments
from leafclick.report.blocks import Block, Bullets, Command, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import better_or_worse, bounds, code, percent, with_interval
from leafclick.studies.recommendations import Recommendation

RIVALS = {
    "baseline": "your current model",
    "constant": "a constant",
    "trees": "tuned LightGBM on the same features",
}


def section(results: Results) -> Section:
    shipping = decision(results)
    return replace(shipping, blocks=[*shipping.blocks, *_settings(results)])


def decision(results: Results) -> Section:
    """What to ship. It needs no study."""
    models = results.metrics["models"]
    unseen = "days" if results.setup["periods"] else "rows"
    quality = (
        f"{code('best')} is the model that the validation {unseen} chose. On later {unseen}, "
        f"its normalized entropy (NE, lower is better) is {models['best']['ne']:.4f}. "
        "Brackets hold 95% intervals."
    )
    gains = [
        f"It is {better_or_worse(results.gain_over(model, pooled=True), name)}."
        for model, name in RIVALS.items()
        if model in models
    ]
    facts = [
        quality,
        " ".join(gains) + (" That pools the test periods." if "pooled" in results.metrics else ""),
        segments.calibration_in_words(results),
        segments.losses_in_words(results),
        _refresh(results),
    ]
    blocks: list[Block] = [
        Paragraph(_verdict(results), "answer"),
        Bullets(list(filter(None, facts))),
    ]
    return Section("advice", "What to do", blocks)


def _verdict(results: Results) -> str:
    ours = f"{code('best')}, saved in {code('artifacts/model')}"
    gain = partial(results.gain_over, pooled=True)
    has_baseline = "baseline" in results.metrics["models"]
    if has_baseline and gain("baseline")[2] < 0:
        return f"Keep your current model: it beats {ours}."
    if gain("constant")[0] <= 0:
        return f"Do not ship {ours}: it does no better than a constant."
    if has_baseline and gain("baseline")[1] <= 0:
        return f"This log cannot tell your current model from {ours}. Test on more days."
    if gain("constant")[1] <= 0:
        return f"Test {ours}, on more rows before you ship it: its lead could be chance."
    return f"Ship {ours}."


def _refresh(results: Results) -> str:
    refresh, never = results.setup["refresh"], results.metrics.get("never_refreshed")
    if refresh == "never":
        return "These results assume that the model is never updated with new labels."
    how = "after every label" if refresh == "0s" else f"every {refresh}"
    text = f"These results assume that {code('leafclick update')} gives it new labels {how}."
    if never is None:
        return text
    cost, low, high = bounds(never, "cost")
    loss = better_or_worse((-cost, -high, -low), "when updated")
    return f"{text} Never updated, it scores {never['ne']:.4f}: {loss}."


def _settings(results: Results) -> list[Block]:
    found = [r for study in results.recommendations.values() for r in study]
    if not found:
        return [Paragraph("No study that recommends a setting was run.", "aside")]
    changes = [r for r in found if r.setting and r.changes]
    header = ["Setting", "Use", "Cost in NE", "Saves", "On the test rows"]
    blocks: list[Block] = [
        Paragraph(_summary(changes, results.tolerance), "answer"),
        Table(header, [_row(r) for r in found]),
    ]
    if changes:
        overrides = (part for r in changes for part in ("-S", f"{r.setting}={r.value}"))
        blocks.append(Command(shlex.join(["dvc", "exp", "run", *overrides])))
    method = (
        f"Each is the cheapest value within {percent(results.tolerance)} "
        f"({code('study.tolerance')}) of the best one on validation rows. Its cost against that "
        "best value is then measured on the test rows, with the other settings unchanged."
    )
    return [*blocks, Paragraph(method, "aside")]


def _summary(changes: list[Recommendation], tolerance: float) -> str:
    if not changes:
        return "Keep the settings as they are."
    count = "one setting" if len(changes) == 1 else f"{len(changes)} settings"
    return f"Change {count}, allowing for up to {percent(tolerance * len(changes))} of NE in all."


def _row(r: Recommendation) -> list[str]:
    name = code(r.setting) if r.setting else r.subject
    value = (code(r.value) if r.setting else r.value) + (
        "" if not r.setting else f", not {r.current}" if r.changes else ", as now"
    )
    cost = "" if r.cost is None else with_interval(r.cost) if any(r.cost) else "none"
    return [name, value, cost, r.saves, r.support]
