"""One account of the results, rendered as a self-contained page and as Markdown."""

from collections.abc import Sequence

from leafclick.report import (
    advice,
    calibration,
    columns,
    data,
    decision,
    models,
    rules,
    segments,
    studies,
)
from leafclick.report.blocks import Block, Bullets, Paragraph, Section, documents, figures_in
from leafclick.report.results import Results
from leafclick.report.terms import with_definitions
from leafclick.report.wording import code, percent


def render(results: Results) -> tuple[dict[str, str], dict[str, str]]:
    """The two documents by file name, and the figures by name."""
    sections = [
        decision.section(results),
        columns.section(results),
        advice.section(results),
        *_about_the_model(results),
        studies.claims(results),
        studies.overview(results),
        *(studies.section(study, results) for study in results.studies),
        _method(results),
    ]
    figures = {figure.name: figure.svg for figure in figures_in(sections)}
    return _documents(results, sections), figures


def render_first(results: Results) -> str:
    """The page as far as it can be written before the studies have run."""
    sections = [
        decision.section(results),
        columns.section(results),
        *_about_the_model(results),
        _method(results),
    ]
    to_come = (
        "This is the first part of the report. When the studies have run, "
        f"{code('reports/index.html')} adds their results and the settings to change."
    )
    return _documents(results, sections, [Paragraph(to_come, "aside")])["index.html"]


def _about_the_model(results: Results) -> list[Section]:
    return [
        data.section(results),
        models.comparison(results),
        calibration.section(results),
        segments.breakdown(results),
        rules.section(results),
    ]


def _documents(
    results: Results, sections: Sequence[Section], notes: Sequence[Block] = ()
) -> dict[str, str]:
    opening = [Paragraph(data.in_a_line(results), "aside"), *notes]
    return documents(f"Click prediction on {results.source}", opening, with_definitions(sections))


def _method(results: Results) -> Section:
    facts = [
        f"The models and the metrics follow {studies.PAPER}.",
        "NE is the test rows' log loss over the entropy of the training rows' click rate, "
        f"{percent(results.metrics['background_ctr'])}. So if the click rate changes, always "
        "predicting that rate does not score exactly 1.",
        _intervals(results),
    ]
    return Section("method", "Method", [Bullets(facts)])


def _intervals(results: Results) -> str:
    days, unit = results.metrics["days_compared"], results.metrics["resampled"]
    if unit != "users" and not results.declared["time"]:
        unit = "blocks of consecutive rows"
    text = (
        "Brackets hold 95% intervals for what happened on these test rows. Every model is "
        f"measured on the same ones. The intervals count the variation between {unit}"
    )
    if not days:
        return f"{text}."
    text += ", and between blocks of time." if unit == "users" else "."
    if results.overall["other_days"]:
        return f"{text} What to expect on other days also counts the variation between whole days."
    return (
        f"{text} So few days cannot say what to expect on others; {code('evaluation.folds')} adds "
        "test periods."
    )
