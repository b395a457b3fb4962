"""The verdicts, and a section for each study."""

from collections import defaultdict
from typing import Any

import pandas as pd

from leafclick.report import verdicts
from leafclick.report.blocks import (
    Block,
    Bullets,
    Definitions,
    Details,
    Figure,
    Paragraph,
    Section,
    Table,
    Verdict,
)
from leafclick.report.figures import study_figure
from leafclick.report.results import Results
from leafclick.report.wording import code, listed, with_interval, words

PAPER = "He et al., “Practical Lessons from Predicting Clicks on Ads at Facebook” (2014)"
CONDITIONS = "conditions"


def claims(results: Results) -> Section:
    title = "Do the paper's lessons hold here?"
    if not results.verdicts:
        return Section("claims", title, [Paragraph("No study with a claim was run.", "answer")])
    papers = [v for v in results.verdicts if verdicts.is_the_papers(v)]
    others = [v for v in results.verdicts if not verdicts.is_the_papers(v)]
    answer = f"Of the paper's claims, this run tried {len(papers)}: {verdicts.tally(papers)}."
    source = (
        f"The paper is {PAPER}. Each claim was tested on {code(results.source)}. Where "
        "the paper gives no figure to judge a claim by, we set a margin of our own, and say so."
    )
    used = {v["verdict"] for v in results.verdicts}
    key = [(words(w).capitalize(), means) for w, means in verdicts.MEANINGS.items() if w in used]
    blocks: list[Block] = [
        Paragraph(answer if papers else "No study with a claim of the paper was run.", "answer"),
        Paragraph(source),
        Definitions(key),
        *(_linked(v) for v in papers if v["claim"] == verdicts.HEADLINE),
        *_conditions(results),
        *(_linked(v) for v in papers if v["claim"] != verdicts.HEADLINE),
    ]
    if others:
        text = f"Claims that are not the paper's, on the same log: {verdicts.tally(others)}."
        blocks += [Paragraph(text, "answer"), *map(_linked, others)]
    return Section("claims", title, blocks)


def _linked(v: dict[str, Any]) -> Verdict:
    detail, link = verdicts.measurement(v), _anchor(v["study"])
    return Verdict(v["verdict"], verdicts.title(v), detail, link, verdicts.label(v))


def _conditions(results: Results) -> list[Block]:
    """The study that says when the headline holds, with its first figure, to go beside it."""
    for study in results.studies:
        if study["name"] == CONDITIONS and study["answer"]:
            answer = Paragraph(f"{study['question']} {_answer(study)}", link=_anchor(CONDITIONS))
            return [answer, *_figures(study, results)[:1]]
    return []


def overview(results: Results) -> Section:
    """Which studies ran and which did not. Those that ran follow it."""
    ran, not_run = len(results.studies), results.not_run
    answer = f"Each study is one experiment. This run made {ran} of {ran + len(not_run)}."
    blocks: list[Block] = [Paragraph(answer, "answer")]
    if not_run:
        text = (
            "These were not run, so this page says nothing of their questions or their claims. To "
            f"run one, add its name to {code('study.names')} in {code('params.yaml')}."
        )
        questions = [f"{code(name)}: {question}" for name, question in not_run.items()]
        blocks += [Paragraph(text), Bullets(questions)]
    return Section("studies", "The studies", blocks)


def section(study: dict[str, Any], results: Results) -> Section:
    name, table = study["name"], pd.DataFrame(study["rows"])
    advice = [r.sentence for r in results.recommendations[name]]
    found = _answer(study) or " ".join(dict.fromkeys(map(verdicts.result, study["verdicts"])))
    answer, notes = " ".join(filter(None, [found, *advice])), _gaps(study) + study["notes"]
    if notes and not answer:
        answer = notes.pop(0)
    blocks: list[Block] = [Paragraph(answer, "answer")]
    if study["verdicts"] and study["other_verdicts"]:
        blocks.append(Paragraph(f"On this log, {code(results.source)}:"))
    blocks += [_verdict(v) for v in study["verdicts"]] + ([Bullets(notes)] if notes else [])
    figures = _figures(study, results)
    wanted = [f"{name}_{v['figure']}" for v in study["verdicts"] + study["other_verdicts"]]
    shown = [f for key in dict.fromkeys(wanted) for f in figures if f.name == key] or figures[:1]
    more = []
    for data in dict.fromkeys(v["data"] for v in study["other_verdicts"]):
        others = [_verdict(v) for v in study["other_verdicts"] if v["data"] == data]
        blocks += [Paragraph(f"On the {data} data, which is no part of this log:"), *others]
    if rest := [figure for figure in figures if figure not in shown]:
        more.append(Details("More figures", rest))
    if numbers := _numbers(table):
        more.append(Details("The numbers", numbers, f"studies/{name}.csv"))
    return Section(_anchor(name), study["question"], blocks, shown, more, is_study=True)


def _answer(study: dict[str, Any]) -> str:
    """Test rows that are too few for a verdict are too few for an answer."""
    is_judged = any(v["estimate"] is not None for v in study["verdicts"])
    if study["answer"] and study["too_thin"] and not is_judged:
        return f"The test rows are too few to tell. {study['too_thin']}"
    return str(study["answer"])


def _figures(study: dict[str, Any], results: Results) -> list[Figure]:
    table = pd.DataFrame(study["rows"])
    return [
        Figure(f"{study['name']}_{number}", f"{spec['y']}. {spec['x']}.", svg)
        for number, spec in enumerate(study["figures"], 1)
        if (svg := study_figure(table, spec, spec["data"] or results.source))
    ]


def _anchor(study: str) -> str:
    return f"study-{study}"


def _verdict(v: dict[str, Any]) -> Verdict:
    sentences = [verdicts.measurement(v)]
    if v["estimate"] is not None:
        sentences.append(v["note"])
    if v["folds"]:
        folds = (with_interval(fold, v["unit"]) if fold else "not measured" for fold in v["folds"])
        sentences.append(f"That pools the test periods, which gave {listed(list(folds))}.")
    if v["verdict"] == "inconclusive":
        sentences.append(verdicts.more_data(v))
    detail = " ".join(filter(None, sentences))
    return Verdict(v["verdict"], verdicts.title(v), detail, label=verdicts.label(v))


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
