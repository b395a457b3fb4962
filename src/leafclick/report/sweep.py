"""The page of a sweep."""

from collections.abc import Sequence

from leafclick.report.blocks import Block, Figure, Paragraph, Section, Table, Verdict, documents
from leafclick.report.sweep_figures import claim_figure
from leafclick.report.sweep_results import Evidence, Outcome, by_log, pairs
from leafclick.report.wording import amount, code, listed, with_interval, words

METHOD = (
    "Runs on one log share their test rows, so they are averaged first, whatever their seeds and "
    "settings. The logs are then pooled by a random-effects meta-analysis. Its 95% interval is "
    "for the mean effect over logs like these, and is wide when the logs are few or disagree."
)


def page(outcomes: Sequence[Outcome], evidence: Sequence[Evidence], failed: Sequence[str]) -> str:
    logs = by_log(outcomes)
    opening: list[Block] = [
        Paragraph(f"Runs: {len(outcomes)}. Logs: {listed(list(logs)) or 'none'}.", "answer")
    ]
    if simulated := [log for log, runs in logs.items() if runs[0].simulated]:
        text = f"The pooled estimates include simulated data ({listed(simulated)})"
        opening.append(Paragraph(f"{text}, which describes no real traffic.", "warning"))
    opening += [Paragraph(f"The job {code(label)} failed.", "warning") for label in failed]
    opening += [
        Verdict(found.verdict, found.title, _pooled(found), found.name) for found in evidence
    ]
    opening.append(Paragraph(METHOD, "aside"))
    sections = [_runs(outcomes), *_pairs(outcomes), *map(_claim, evidence)]
    return documents("Which lessons hold across runs?", opening, sections)["index.html"]


def _pooled(found: Evidence) -> str:
    if not found.pooled:
        return "No run could measure it."
    paper = f"{found.claim['sense']} {amount(found.claim['threshold'], found.unit)}"
    pooled = with_interval(found.pooled.interval, found.unit)
    return f"Pooled: {pooled}. Claimed: {paper}. By log: {found.verdicts_by_log}."


def _disagreement(found: Evidence) -> str:
    if not found.pooled or found.pooled.tau is None:
        return "Fewer than two logs measured it, so nothing shows how logs differ."
    return (
        f"Between the {len(found.logs)} logs, the effect has a standard deviation of "
        f"{amount(found.pooled.tau, found.unit)} (tau), and {found.pooled.i_squared:.0%} of their "
        "disagreement is more than sampling error (I²)."
    )


def _claim(found: Evidence) -> Section:
    title = found.title
    blocks: list[Block] = [Paragraph(_pooled(found)), Paragraph(_disagreement(found))]
    if not found.pooled:
        return Section(found.name, title, blocks[:1])
    rows = [
        [log, with_interval(effect, found.unit), words(found.judge(effect))]
        for log, effect in found.logs.items()
    ]
    figure = Figure(found.name, f"Forest plot: {title}", claim_figure(found))
    return Section(
        found.name, title, [*blocks, figure, Table(["Log", "Measured", "Verdict"], rows)]
    )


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
