"""From a user's file to a dataset file that reads it."""

import sys
from pathlib import Path

import yaml

from leafclick.logs.datasets.dataset import Dataset, expand
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.summary import Sample, summarize
from leafclick.logs.inference.draft import ROWS_READ, Hints, Proposal, draft
from leafclick.logs.inference.preset import from_preset
from leafclick.schema import InputError

_COMMENTS = {
    "files": "Paths, folders or globs.",
    "read": "How the text is written.",
    "side_tables": "Files with one row per key, joined to the log.",
    "label": "1 for a click.",
    "time": "The zone sets where days begin, and is the zone of times that name none.\n"
    "first_day and last_day, like 2026-01-31, keep a range of days. null means row order.",
    "columns": "categorical, numeric, count (a number with a long tail) or ignore.\n"
    "Use only what is known before the impression is shown.",
    "missing": 'Spellings that mean a missing value, like ["NULL"]. An empty cell always does.',
    "missing_in": 'The same for single columns, like {"age": ["-1"]}.',
    "entities": "Categorical columns, or pairs of them, whose past clicks become features.",
    "user": "Who saw the impression. Intervals resample users.",
    "item": "What was shown.",
    "lag": "How long after an impression its label is known, like 10m.",
    "credit": "Where the data comes from.",
}


def propose(
    path: Path,
    preset: str | None = None,
    label: str | None = None,
    time: str | None = None,
    *,
    time_format: str | None = None,
    zone: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Proposal:
    """Propose a dataset for a file, a folder or a glob, and try it on the first rows."""
    proposal = untried(path, preset, Hints(label, time, time_format, zone, encoding, decimal))
    scan, sample = Scan(proposal.dataset), Sample()
    for _, table in scan:
        sample.add(table)
        if scan.rows >= ROWS_READ:
            return proposal
    scan.require_both_classes()
    proposal.warnings += summarize(scan, sample)["warnings"]
    return proposal


def untried(path: Path, preset: str | None, hints: Hints) -> Proposal:
    path = path.expanduser().resolve()
    files = expand(path, path)
    if not files:
        raise InputError(f"No file matches {path}. Check the path.")
    proposal = from_preset(path, preset, hints) if preset else draft(path, files, hints)
    if proposal.dataset.time is None:
        proposal.warnings.append("There is no time column, so the rows are taken in file order.")
    return proposal


def dataset_yaml(proposal: Proposal) -> str:
    """The proposal as a commented dataset file, with all of the user's text in quotes."""
    settings = _settings(proposal.dataset)
    sections = ["# How leafclick reads this log. Check the guesses, then run `dvc repro`."]
    for key, comment in _COMMENTS.items():
        if key in settings:
            lines = [f"# {line}" for line in comment.splitlines()]
            sections.append("\n".join(lines + _entry(key, settings[key], proposal.reasons)))
    return "\n\n".join(sections) + "\n"


def _settings(dataset: Dataset) -> dict:
    settings = dataset.model_dump(mode="json")
    for key in ("read", "time"):
        settings[key] = settings[key] and {name: v for name, v in settings[key].items() if v}
    settings["entities"] = [
        names[0] if len(names) == 1 else names for names in settings["entities"]
    ]
    return {key: v for key, v in settings.items() if v or key not in ("side_tables", "credit")}


def _entry(key: str, value: object, reasons: dict[str, str]) -> list[str]:
    if key == "columns" and isinstance(value, dict):
        notes = {name: f"  # {reason}" for name, reason in reasons.items()}
        lines = [f"  {_flow(name)}: {role}{notes.get(name, '')}" for name, role in value.items()]
    elif key in ("read", "time") and isinstance(value, dict):
        lines = [f"  {name}: {_flow(setting)}" for name, setting in value.items()]
    elif isinstance(value, list) and value:
        lines = [f"  - {_flow(item)}" for item in value]
    else:
        return [f"{key}: {_flow(value)}"]
    return [f"{key}:", *lines]


def _flow(value: object) -> str:
    """A value on one line.

    >>> print(_flow({"a": ["no", "1e3"], "b": None}))
    {"a": ["no", "1e3"], "b": null}
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if value is None:
        return "null"
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
