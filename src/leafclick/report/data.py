"""Which log the report is about: its files, its columns, its slates and its three parts."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from leafclick.report.blocks import Block, Bullets, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import code, listed, percent, span

ROLES = {
    "categorical": "Categories",
    "numeric": "Numbers",
    "count": "Counts",
    "multi": "Lists",
    "timestamp": "Times",
    "text": "Text",
    "vector": "Vectors of numbers",
    "ignore": "Not given to the models",
}
KEY_COLUMNS = {
    "label": "What is predicted",
    "user": "Who saw it",
    "item": "What was shown",
    "slate": "Its slate",
    "position": "Its place in the slate",
    "impressions": "How many times it was shown",
    "weight": "How many impressions a row stands for",
    "baseline": "Your current model's prediction",
}


def in_a_line(results: Results) -> str:
    summary, periods = results.summary, results.setup["periods"]
    dates = f", {span(periods['train'][0], periods['test'][1])}" if periods else ""
    text = (
        f"The data is the click log {code(results.dataset)}: {summary['rows']:,} rows{dates}, "
        f"with a click rate of {percent(summary['click_rate'])}."
    )
    if summary["simulated"]:
        text += " This log is simulated, so the results describe the simulator and no real traffic."
    return text


def section(results: Results) -> Section:
    summary = results.summary
    facts = [_origin(results), _slates(results), _split(results)]
    facts += [_side_table(*table) for table in results.metrics.get("side_tables", {}).items()]
    if summary.get("duplicates"):
        facts.append(f"{summary['duplicates']:,} rows repeat another exactly, and are kept.")
    blocks: list[Block] = [Paragraph(_size(results), "answer"), Bullets(facts), _columns(results)]
    return Section("data", "The data", blocks)


def _size(results: Results) -> str:
    rows, shown, clicks = (results.summary[key] for key in ("rows", "impressions", "clicks"))
    if shown == rows:
        return f"Each of the {rows:,} rows is one impression, and {clicks:,.0f} were clicked."
    return f"The {rows:,} rows stand for {shown:,.0f} impressions and {clicks:,.0f} clicks."


def _origin(results: Results) -> str:
    declared, credit = results.declared, results.summary["credit"]
    described = f"It is described in {code(f'conf/datasets/{results.dataset}.yaml')}."
    if results.summary["simulated"]:
        return f"The log comes from leafclick's simulator. {described}"
    names = [PurePath(file).name for file in declared["files"]]  # a folder may be private
    files = _names(names[:3]) + (f", and {len(names) - 3} more" if names[3:] else "")
    source = f" Data: {credit}." if credit else ""
    return f"The log was read from {files}. {described}{source}"


def _slates(results: Results) -> str:
    if not (slates := results.summary["slates"]):
        return "The log names no slates, so each row is scored and measured on its own."
    size = results.summary["rows"] / slates
    return f"The rows form {slates:,} slates, of {size:.1f} rows on average."


def _split(results: Results) -> str:
    split, periods = results.split, results.setup["periods"]
    sizes = {
        "train": split["validation_start"],
        "validation": split["test_start"] - split["validation_start"],
        "test": split["rows"] - split["test_start"],
    }
    parts = [
        f"{sizes[part]:,} {name} rows" + (f" ({span(*periods[part])})" if periods else "")
        for part, name in {"train": "training", "validation": "validation", "test": "test"}.items()
    ]
    return f"It is split in order, by {split['by']}: {listed(parts)}. The test rows choose nothing."


def _side_table(name: str, coverage: dict[str, Any]) -> str:
    def share(count: str) -> str:
        return f"{coverage[count]:,} test rows ({percent(coverage[count] / coverage['rows'])})"

    text = (
        f"The results assume that the side table {code(name)} is kept up to date, with "
        f"{code('leafclick update --side')}. "
    )
    if coverage["outdated_if_frozen"] is None:
        text += (
            f"Otherwise it could miss the {share('missed_if_frozen')} whose "
            f"{code(coverage['key'])} is new. It does not say when each value was set "
            f"({code('valid_from')}), so any set after the impression flatters the results."
        )
    else:
        text += (
            f"A table frozen at the end of training would miss {share('missed_if_frozen')}, and "
            f"have an outdated row for {share('outdated_if_frozen')}."
        )
    if coverage["unmatched"]:
        text += f" Even the whole table lacks the key of {share('unmatched')}."
    return text


def _columns(results: Results) -> Table:
    declared = results.declared
    rows = [[what, code(declared[key])] for key, what in KEY_COLUMNS.items() if declared.get(key)]
    if declared["time"]:
        rows.insert(1, ["When it was shown", code(declared["time"]["column"])])
    by_role = defaultdict(list)
    for name, role in declared["columns"].items():
        by_role[role].append(name)
    rows += [[ROLES.get(role, role), _names(names)] for role, names in by_role.items()]
    return Table(["Kind", "Columns"], rows)


def _names(names: Iterable[str]) -> str:
    return listed([code(name) for name in names])
