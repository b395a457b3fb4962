"""The page of a sweep."""

from collections.abc import Sequence

from leafclick.evaluation.intervals import Interval
from leafclick.report import verdicts
from leafclick.report.blocks import (
    Block,
    Definitions,
    Figure,
    Paragraph,
    Section,
    Table,
    Verdict,
    documents,
)
from leafclick.report.sweep_conditions import RIVALS, PooledSituation, pool_situations
from leafclick.report.sweep_conditions_figure import QUESTION, conditions_figure
from leafclick.report.sweep_figures import claim_figure
from leafclick.report.sweep_results import Evidence, Outcome, by_log, pairs
from leafclick.report.terms import with_definitions
from leafclick.report.wording import amount, code, listed, with_interval, words

METHOD = (
    "Each log gets a verdict of its own, from the mean of its runs. The pooled figure is the mean "
    "effect to expect on logs like these, from a random-effects meta-analysis. Its 95% interval is "
    "wide when the logs are few or differ, so a claim can hold on every log and still be "
    "inconclusive when pooled."
)
CONDITIONS = (
    "The table has the hybrid's pooled gain in NE, and on how many logs the gain is clear: their "
    "own interval is above zero. The layer always learns from every training row, and the trees "
    "get their overall click rate corrected on the same rows. Retuned trees also have their "
    "log-odds rescaled or, if they are few, are grown again at a higher learning rate. "
    "sweep_conditions.csv has each log's figures."
)
HOLDS = ("replicated", "smaller")


def page(outcomes: Sequence[Outcome], evidence: Sequence[Evidence], failed: Sequence[str]) -> str:
    logs = by_log(outcomes)
    count = "One run" if len(outcomes) == 1 else f"{len(outcomes)} runs"
    opening: list[Block] = [Paragraph(f"{count}, on {listed(list(logs))}.", "answer")]
    if simulated := [log for log, runs in logs.items() if runs[0].simulated]:
        text = f"The pooled estimates include simulated data ({listed(simulated)})"
        opening.append(Paragraph(f"{text}, which describes no real traffic.", "warning"))
    opening += [Paragraph(f"The job {code(label)} failed.", "warning") for label in failed]
    situations = pool_situations(outcomes)
    sections = [
        *([_summary(evidence)] if evidence else []),
        *([_conditions(situations)] if situations else []),
        _runs(outcomes),
        *_pairs(outcomes),
        *(_claim(found, outcomes) for found in evidence),
    ]
    title = "Which lessons hold across runs?"
    return documents(title, opening, with_definitions(sections))["index.html"]


def _summary(evidence: Sequence[Evidence]) -> Section:
    conflicting = sum(bool(_conflict(found)) for found in evidence)
    answer = f"Runs conflict on {conflicting} of the {len(evidence)} claims."
    if not conflicting:
        answer = "No claim holds in one run and fails in another."
    blocks: list[Block] = [Paragraph(answer, "answer"), Paragraph(METHOD, "aside")]
    for found in evidence:
        detail = " ".join(filter(None, [_pooled(found), _conflict(found)]))
        blocks.append(Verdict(found.verdict, found.title, detail, found.name, found.label))
    given = dict.fromkeys(found.verdict for found in evidence)
    meanings = [(words(word).capitalize(), verdicts.MEANINGS[word]) for word in given]
    return Section(
        "claims", "The claims, with their pooled verdicts", [*blocks, Definitions(meanings)]
    )


def _pooled(found: Evidence) -> str:
    if not found.pooled:
        return "No run could measure it."
    pooled = with_interval(found.pooled.interval, found.unit)
    measured = f"{found.measures}, pooled: {pooled}."
    sentences = [f"{found.verdicts_by_log}.", measured, verdicts.target(found.claim)]
    if found.verdict == "inconclusive" and set(map(found.judge, found.logs.values())) <= set(HOLDS):
        sentences.append("The logs are too few, or differ too much, to promise it for others.")
    return " ".join(sentences)


def _conflict(found: Evidence) -> str:
    """Empty unless the claim holds in one run and fails in another. An undecided run is neither."""
    holds, fails = [], []
    for runs in found.runs.values():
        for overrides, effect in runs.items():
            if (verdict := found.judge(effect)) in HOLDS:
                holds.append(code(" ".join(overrides)))
            elif verdict == "not_replicated":
                fails.append(code(" ".join(overrides)))
    if not (holds and fails):
        return ""
    return f"Runs conflict: it holds with {listed(holds)}, and fails with {listed(fails)}."


def _spread(found: Evidence) -> str:
    if not found.pooled or found.pooled.tau is None:
        return "Fewer than two logs measured it, so nothing shows how logs differ."
    estimates = [effect.estimate for effect in found.logs.values()]
    least, most = amount(min(estimates), found.unit), amount(max(estimates), found.unit)
    return (
        f"Between the {len(found.logs)} logs, the estimate runs from {least} to {most}. About "
        f"{found.pooled.i_squared:.0%} of that variation (I²) is more than chance explains, which "
        f"leaves a standard deviation (tau) of {amount(found.pooled.tau, found.unit)}."
    )


def _claim(found: Evidence, outcomes: Sequence[Outcome]) -> Section:
    blocks: list[Block] = [Paragraph(_pooled(found))]
    if conflict := _conflict(found):
        blocks.append(Paragraph(conflict, "warning"))
    if found.pooled:
        figure = Figure(found.name, f"Each log's estimate: {found.title}", claim_figure(found))
        blocks += [Paragraph(_spread(found)), figure]
    table = Table(["Run", "Measured", "Verdict"], _verdict_rows(found, outcomes))
    return Section(f"{found.name}-evidence", found.title, [*blocks, table], in_contents=False)


def _verdict_rows(found: Evidence, outcomes: Sequence[Outcome]) -> list[list[str]]:
    """Each run; then the mean of a log that has several; and last, the pool."""

    def row(name: str, effect: Interval) -> list[str]:
        return [name, with_interval(effect, found.unit), found.label_of(effect)]

    rows = []
    for log, runs in by_log(outcomes).items():
        for run in runs:
            if effect := run.effect(found.name):
                rows.append(row(code(run.label), effect))
            elif own := run.claims.get(found.name):
                rows.append([code(run.label), own.get("note", ""), words(own["verdict"])])
        if len(found.runs.get(log, ())) > 1:
            rows.append(row(f"Mean on {log}", found.logs[log]))
    if found.pooled and len(found.logs) > 1:
        rows.append(row("Pooled", found.pooled.interval))
    return rows


def _conditions(situations: Sequence[PooledSituation]) -> Section:
    fairest = "gain_over_retuned"
    helped = [
        f"{s.words} ({s.clear_on(fairest)} logs)"
        for s in situations
        if 2 * s.clear_gains(fairest) > len(s.logs[fairest])
    ]
    answer = f"It clearly beats the same trees, even retuned, with: {'; '.join(helped)}."
    if not helped:
        answer = "In no situation does it clearly beat the same trees, retuned, on most logs."
    header, rows = ["Situation"], [[situation.words] for situation in situations]
    for metric, rival in RIVALS.items():
        header += [f"Gain over {rival}", "Clear on"]
        for row, situation in zip(rows, situations, strict=True):
            row += [with_interval(situation.pooled(metric)), situation.clear_on(metric)]
    blocks: list[Block] = [
        Paragraph(answer, "answer"),
        Figure("conditions", QUESTION, conditions_figure(situations), wide=True),
        Paragraph(CONDITIONS),
        Table(header, rows),
    ]
    return Section("conditions", QUESTION, blocks)


def _runs(outcomes: Sequence[Outcome]) -> Section:
    models = list(dict.fromkeys(model for run in outcomes for model in run.ne))
    rows = [
        [
            code(run.label),
            code(run.experiment),
            "simulated" if run.simulated else "real",
            *(f"{run.ne[model]:.4f}" if model in run.ne else "" for model in models),
        ]
        for run in outcomes
    ]
    return Section("runs", "Test NE", [Table(["Run", "Experiment", "Data", *models], rows)])


def _pairs(outcomes: Sequence[Outcome]) -> list[Section]:
    close = [
        (run, earlier, gains)
        for run, earlier, gains in pairs(outcomes)
        if len(set(run.overrides) - set(earlier.overrides)) <= 1
    ]
    models = list(dict.fromkeys(m for _, _, gains in close for m in gains if m != "constant"))
    rows = [
        [code(run.label), code(earlier.label)]
        + [with_interval(gains[model]) if model in gains else "" for model in models]
        for run, earlier, gains in close
    ]
    text = (
        "These runs share their test rows and differ in one setting. Each figure is how much lower "
        "the first run's loss is, with a paired 95% interval: above zero, the change helped. The "
        "interval leaves out the variation between seeds. sweep_pairs.csv has every pair."
    )
    blocks: list[Block] = [Paragraph(text), Table(["Run", "Against", *models], rows)]
    return [Section("pairs", "Did a setting help?", blocks)] if rows else []
