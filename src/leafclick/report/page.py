"""One account of the results, rendered as a self-contained page and as Markdown."""

from leafclick.report import advice, models, segments, studies
from leafclick.report.blocks import Block, Bullets, Paragraph, Section, documents, figures_in
from leafclick.report.results import Results
from leafclick.report.wording import code, percent, span

PAPER = "He et al., “Practical Lessons from Predicting Clicks on Ads at Facebook” (2014)"


def render(results: Results) -> tuple[dict[str, str], dict[str, str]]:
    """The two documents by file name, and the figures by name."""
    sections = [
        advice.section(results),
        models.comparison(results),
        segments.calibration(results),
        segments.breakdown(results),
        studies.claims(results),
        *(studies.section(study, results) for study in results.studies),
        models.rules(results),
        _method(results),
    ]
    pages = documents(f"Click prediction on {results.source}", _opening(results), sections)
    return pages, {figure.name: figure.svg for figure in figures_in(sections)}


def render_first(results: Results) -> str:
    """The page as far as it can be written before the studies have run."""
    sections = [
        advice.decision(results),
        models.comparison(results),
        segments.calibration(results),
        segments.breakdown(results),
        models.rules(results),
        _method(results),
    ]
    to_come = (
        "This is the first part of the report. When the studies have run, "
        f"{code('reports/index.html')} adds the paper's claims and the settings to change."
    )
    opening = [*_opening(results), Paragraph(to_come, "aside")]
    return documents(f"Click prediction on {results.source}", opening, sections)["index.html"]


def _opening(results: Results) -> list[Block]:
    summary, periods = results.summary, results.setup["periods"]
    dates = f", {span(periods['train'][0], periods['test'][1])}" if periods else ""
    text = f"{summary['rows']:,} rows with a click rate of {percent(summary['click_rate'])}{dates}."
    if summary["simulated"]:
        text += " This log is simulated, so the results describe the simulator and no real traffic."
    text += f" The models and studies follow {PAPER}."
    warnings = list(summary["warnings"])
    if (folds := len(results.setup["folds"])) < (wanted := results.setup["folds_wanted"]):
        warnings.append(f"The log is long enough for {folds} of the {wanted} folds asked for.")
    return [Paragraph(text, "aside"), *(Paragraph(warning, "warning") for warning in warnings)]


def _method(results: Results) -> Section:
    summary, metrics = results.summary, results.metrics
    facts = [
        _split(results),
        "Normalized entropy (NE) is the test rows' log loss over the entropy of the training rows' "
        f"click rate, {percent(metrics['background_ctr'])}. Lower is better. A gain or a cost is a "
        "share of NE. Calibration is predicted over observed clicks. AUC is the chance that a "
        "click is scored above a non-click.",
        _intervals(results),
    ]
    if summary.get("duplicates"):
        facts.append(f"{summary['duplicates']:,} rows repeat another exactly, and are kept.")
    if summary["credit"]:
        facts.append(f"Data: {summary['credit']}.")
    return Section("method", "Data and method", [Bullets(facts)])


def _split(results: Results) -> str:
    split, periods = results.split, results.setup["periods"]
    sizes = {
        "train": split["validation_start"],
        "validation": split["test_start"] - split["validation_start"],
        "test": split["rows"] - split["test_start"],
    }
    train, validation, test = (
        f"{rows:,} rows" + (f" ({span(*periods[part])})" if periods else "")
        for part, rows in sizes.items()
    )
    return (
        f"The log is split in order, by {split['by']}: {train} train the models, {validation} "
        f"choose their settings, and {test} test them. The test rows choose nothing."
    )


def _intervals(results: Results) -> str:
    days, unit = results.metrics["days_compared"], results.metrics["resampled"]
    text = f"Brackets hold paired 95% intervals. They count the variation between {unit}"
    if days < 2:
        return f"{text} but not between days, so they say nothing of how other days may differ."
    if (folds := len(results.setup["folds"])) > 1:
        return f"{text}, and between days: those of one test period, or of all {folds}."
    few = f" So few days make them wide; {code('evaluation.folds')} adds test periods."
    return f"{text}, and between the {days} test days.{few if days < 5 else ''}"
