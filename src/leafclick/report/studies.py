"""The verdicts, and a section for each study."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from leafclick.report.blocks import (
    Block,
    Bullets,
    Details,
    Figure,
    Paragraph,
    Section,
    Table,
    Verdict,
)
from leafclick.report.figures import study_figure
from leafclick.report.results import Results
from leafclick.report.wording import amount, bounds, code, with_interval, words

SOURCES = (
    "Sections are those of He et al. The claims on normalization come from an experiment with "
    "gradient descent on scikit-learn's breast cancer data. “Smaller” is a gain whose interval "
    "is above zero but below half of the claim. "
    "“Inconclusive” means that the interval allows both answers."
)


def claims(results: Results) -> Section:
    counts = Counter(verdict["verdict"] for verdict in results.verdicts)
    tally = ", ".join(f"{count} {words(word)}" for word, count in counts.most_common())
    answer = f"Of {counts.total()} claims: {tally}." if counts else "No study with a claim was run."
    blocks: list[Block] = [Paragraph(answer, "answer"), Paragraph(SOURCES, "aside")]
    for v in results.verdicts:
        where = f" (section {v['section']})" if v["section"][:1].isdigit() else ""
        claim = (v["says"] or v["claim"]) + where
        blocks.append(Verdict(v["verdict"], claim, _measurement(v), _anchor(v["study"])))
    return Section("claims", "The paper's claims", blocks)


def section(study: dict[str, Any], results: Results) -> Section:
    name, table = study["name"], pd.DataFrame(study["rows"])
    advice = [r.sentence for r in results.recommendations[name]]
    answer = " ".join(filter(None, [study["answer"], *advice]))
    notes = _gaps(study) + study["notes"]
    if not answer:
        said = (f"{v['says'] or v['claim']}: {words(v['verdict'])}." for v in study["verdicts"])
        answer = notes.pop(0) if notes and not study["verdicts"] else " ".join(said)
    blocks: list[Block] = [Paragraph(answer, "answer")]
    blocks += [_verdict(v) for v in study["verdicts"]] + ([Bullets(notes)] if notes else [])
    figures = [
        Figure(f"{name}_{number}", f"{spec['y']}. {spec['x']}.", svg)
        for number, spec in enumerate(study["figures"], 1)
        if (svg := study_figure(table, spec, spec["data"] or results.source))
    ]
    wanted = [f"{name}_{v['figure']}" for v in study["verdicts"] + study["other_verdicts"]]
    shown = [f for key in dict.fromkeys(wanted) for f in figures if f.name == key] or figures[:1]
    more = []
    for data in dict.fromkeys(v["data"] for v in study["other_verdicts"]):
        others = [_verdict(v) for v in study["other_verdicts"] if v["data"] == data]
        blocks += [Paragraph(f"On the {data} data:"), *others]
    if rest := [figure for figure in figures if figure not in shown]:
        more.append(Details("More figures", rest))
    if numbers := _numbers(table):
        more.append(Details("The numbers", numbers, f"studies/{name}.csv"))
    return Section(_anchor(name), study["question"], blocks, shown, more, is_study=True)


def _anchor(study: str) -> str:
    return f"study-{study}"


def _verdict(v: dict[str, Any]) -> Verdict:
    sentences = [_measurement(v)]
    if v["estimate"] is not None:
        sentences.append(v["note"])
    if v["folds"]:
        folds = (with_interval(fold, v["unit"]) if fold else "not measured" for fold in v["folds"])
        sentences.append(f"That pools the test periods, which gave {'; '.join(folds)}.")
    if v["verdict"] == "inconclusive":
        sentences.append(_more_data(v["more_data"]))
    return Verdict(v["verdict"], v["says"] or v["claim"], " ".join(filter(None, sentences)))


def _measurement(v: dict[str, Any]) -> str:
    """What was measured, and against which threshold."""
    if v["estimate"] is None:
        return str(v["note"])
    limit = amount(v["threshold"], v["unit"])
    needs = f"The claim needs {v['sense']} {limit}."
    if v["sense"] == "gain":
        needs = f"Claimed: {limit}; the interval must be above zero and reach half of that."
    return f"{v['measures']}: {with_interval(bounds(v), v['unit'])}. {needs}"


def _more_data(factor: int | None) -> str:
    if factor is None:
        return "The estimate is so near the threshold that more data is unlikely to settle it."
    return f"If the estimate holds, roughly {factor} times as much data would settle it."


def _gaps(study: dict[str, Any]) -> list[str]:
    told, sentences = {verdict["note"] for verdict in study["verdicts"]}, []
    for row in study["rows"]:
        if row["metric"] == "not_applicable" and row["note"] not in told:
            what = ", ".join(filter(None, (row["series"], row["variant"])))
            sentences.append(f"Not measured{' for ' + code(what) if what else ''}: {row['note']}")
    return sentences


def _numbers(table: pd.DataFrame) -> list[Table]:
    """A row for each variant, and a table for each set of metrics. Curves have their figures."""
    if table.empty:
        return []
    rows, single = defaultdict(list), table[(table["step"] == "") & table["value"].notna()]
    for names, part in single.groupby(["series", "variant"], sort=False):
        cells = (with_interval(found, ".5g") for found in part[["value", "low", "high"]].to_numpy())
        rows[tuple(part["metric"])].append([", ".join(filter(None, map(str, names))), *cells])
    return [Table(["Variant", *metrics], found) for metrics, found in rows.items()]
