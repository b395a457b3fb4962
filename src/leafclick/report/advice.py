"""The settings to change, those to keep, and how often to retrain."""

import shlex

from leafclick.report.blocks import Block, Bullets, Command, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import code, percent, with_interval
from leafclick.studies.recommendations import Recommendation


def section(results: Results) -> Section:
    title = "Settings to change"
    found = [r for study in results.recommendations.values() for r in study]
    if not found:
        text = "No study that recommends a setting was run."
        return Section("settings", title, [Paragraph(text, "answer")])
    if not any(r.cost for r in found) and len({r.reason for r in found}) == 1:
        text = f"Keep the settings as they are. {found[0].reason}"
        return Section("settings", title, [Paragraph(text, "answer")])
    changes = [r for r in found if r.setting and r.changes]
    kept = [r for r in found if r.setting and not r.changes]
    practices = [r for r in found if not r.setting]
    blocks = _changes(changes)
    if kept:
        items = [f"{code(r.setting)}: {r.advice} {_check(r)}".strip() for r in kept]
        blocks += [
            Paragraph("These stay as they are:" if changes else "Here is why:"),
            Bullets(items),
        ]
    if practices:
        items = [f"{r.sentence} {_check(r)}".strip() for r in practices]
        blocks += [Paragraph("Apart from the settings:"), Bullets(items)]
    method = (
        f"The advice is the cheapest value within the tolerance, {percent(results.tolerance)} "
        f"({code('study.tolerance')}), of the best one on the validation rows. The test rows only "
        "check it. Each was measured with the others unchanged, so their costs may add up."
    )
    if "folds" in results.metrics:
        method += " These figures are from the last test period."
    return Section("settings", title, [*blocks, Paragraph(method, "aside")])


def _changes(changes: list[Recommendation]) -> list[Block]:
    if not changes:
        return [Paragraph("Keep the settings as they are.", "answer")]
    count = "one setting" if len(changes) == 1 else f"{len(changes)} settings"
    header = ["Setting", "Change", "Saves", "Why", "Check"]
    overrides = (part for r in changes for part in ("-S", f"{r.setting}={r.value}"))
    return [
        Paragraph(f"Change {count}.", "answer"),
        Table(header, [_row(r) for r in changes]),
        Paragraph("This command applies the table and runs everything again:"),
        Command(shlex.join(["dvc", "exp", "run", *overrides])),
    ]


def _row(r: Recommendation) -> list[str]:
    change = f"from {r.current_label or code(r.current)} to {code(r.value)}"
    return [f"{r.subject}: {code(r.setting)}", change, r.saves, r.reason, _check(r)]


def _check(r: Recommendation) -> str:
    """What the test rows say. The best value on validation rows has no cost against itself."""
    if r.cost and any(r.cost):
        return f"{r.support} The cost is {with_interval(r.cost)}."
    if r.changes and r.current_cost and any(r.current_cost):
        return f"{r.support} Staying with {code(r.current)} costs {with_interval(r.current_cost)}."
    return r.support
