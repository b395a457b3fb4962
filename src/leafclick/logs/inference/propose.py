"""From a user's file to a dataset file that reads it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.defaults import with_defaults
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.summary import read_through
from leafclick.logs.inference.draft import draft
from leafclick.logs.inference.hints import Hints, Proposal
from leafclick.logs.inference.preset import from_preset
from leafclick.logs.inference.sample import ROWS_READ
from leafclick.logs.io.folders import find_files

_COMMENTS = {
    "folder": "Where the files are, from this project. On another machine, set LEAFCLICK_DATA.",
    "files": "Paths, folders or globs.",
    "read": "How the text is written.",
    "side_tables": "Files joined to the log by a key. With valid_from, a row for each change.",
    "label": "1 for a click; with impressions, a count of clicks; with shown, the items clicked.",
    "shown": "The list of the items in a slate. Each item becomes a row.",
    "impressions": "How many impressions a row counts.",
    "weight": "How many rows each row stands for.",
    "negative_rate": "The share of non-clicks that the log kept.",
    "time": "The zone sets where days begin, and is the zone of times that name none.\n"
    "first_day and last_day, like 2026-01-31, keep a range of days, and skip_days\n"
    "lists days to leave out. null means row order.",
    "columns": "categorical, numeric, count (a long-tailed number), multi (a list), text, vector\n"
    "(a list of numbers of one length), timestamp (a time, used as its age) or ignore.\n"
    "Use only what is known before the impression is shown.",
    "flags": "Categorical columns that mean yes or no, so that t, true, y and 1 are one value.",
    "common_values": "The values of a multi column that each become a feature.",
    "dimensions": "How many numbers each vector has.",
    "timestamps": "The format and zone of a timestamp column, if not those of the time column.",
    "missing": 'Spellings that mean a missing value, like ["NULL"]. An empty cell always does.',
    "missing_in": 'The same for single columns, like {"age": ["-1"]}.',
    "entities": "Categorical columns, or pairs of them, whose past clicks become features.\n"
    "One column of each may be multi.",
    "matches": "A column, and a list to look for its value in. A list's last item is the latest.",
    "user": "Who saw the impression. Intervals resample users.",
    "item": "What was shown.",
    "lag": "How long after an impression its label is known, like 10m.",
    "slate": "The column shared by rows that were shown together.",
    "position": "The place on the page. Rows to score may leave it out.",
    "baseline": "The probabilities of the model to compare with. Never a feature.",
    "segments": "Columns to break the results down by.",
    "row_id": "The columns that identify a row, so that a later version replaces it.",
    "credit": "Where the data comes from.",
}
_ONLY_IF_SET = (
    "folder",
    "common_values",
    "dimensions",
    "timestamps",
    "matches",
    "side_tables",
    "shown",
    "impressions",
    "weight",
    "negative_rate",
    "row_id",
    "credit",
)


def propose(
    path: Path,
    preset: str | None = None,
    label: str | None = None,
    time: str | None = None,
    **hints: Any,
) -> Proposal:
    """Propose a dataset for a file, a folder or a glob, and try it on the first rows."""
    proposal = untried(path, preset, Hints(label, time, **hints))
    scan = Scan(proposal.dataset)

    def first_rows() -> Iterator[pa.Table]:
        for _, table in scan:
            yield table
            if scan.rows >= ROWS_READ:
                raise _LongLog

    with suppress(_LongLog):
        proposal.warnings += read_through(scan, first_rows())["warnings"]
    return proposal


class _LongLog(Exception):
    """The first rows can be read. The pipeline will check and summarize the rest."""


def untried(path: Path, preset: str | None, hints: Hints) -> Proposal:
    path = path.expanduser().resolve()
    files = find_files(path)
    proposal = from_preset(path, preset, hints) if preset else draft(path, files, hints)
    proposal.dataset = with_defaults(proposal.dataset)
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
    del settings["read"]["version"]
    settings["side_tables"] = [side.model_dump(exclude_none=True) for side in dataset.side_tables]
    settings["entities"] = [
        names[0] if len(names) == 1 else names for names in settings["entities"]
    ]
    settings["matches"] = [list(filter(None, match)) for match in dataset.matches]
    settings["timestamps"] = {
        name: stated.model_dump(exclude_none=True) for name, stated in dataset.timestamps.items()
    }
    settings["negative_rate"] = dataset.negative_rate if dataset.negative_rate < 1 else None
    return {key: v for key, v in settings.items() if v or key not in _ONLY_IF_SET}


def _entry(key: str, value: object, reasons: dict[str, str]) -> list[str]:
    if key == "columns" and isinstance(value, dict):
        notes = {name: f"  # {reason}" for name, reason in reasons.items()}
        lines = [f"  {_flow(name)}: {role}{notes.get(name, '')}" for name, role in value.items()]
    elif key in ("read", "time", "common_values") and isinstance(value, dict):
        lines = [
            f"  {_flow(name) if key == 'common_values' else name}: {_flow(setting)}"
            for name, setting in value.items()
        ]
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
    if isinstance(value, int | float):
        return str(value)
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
