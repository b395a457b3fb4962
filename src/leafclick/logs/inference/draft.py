"""A dataset file for a log that has none, put together from the guesses."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.inference import shape, slates
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.features import guess_features, lag_warnings
from leafclick.logs.inference.hints import COLUMN_KEYS, Hints, Proposal
from leafclick.logs.inference.label import guess_label
from leafclick.logs.inference.sample import TextSample, sample_text
from leafclick.logs.inference.separators import guess_decimal, guess_thousands
from leafclick.logs.inference.sides import side_warnings
from leafclick.logs.inference.time import guess_time_column
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.delimited import QuotingError
from leafclick.logs.io.layout import FileLayout, find_layout, fold, match
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.schema import Array, InputError, parse

_GUESSED = {
    "shown": "lists the items of each slate, and the label lists those clicked",
    "impressions": "counts the impressions of each row, and the label counts its clicks",
    "weight": "is each row's weight",
    "slate": "marks the rows that were shown together",
}


def draft(path: Path, files: list[Path], hints: Hints) -> Proposal:
    source = str(path)
    reading, sample = _sample(files, hints, source)
    layout = find_layout(files[0], reading)
    names = [name for name in sample.rows.names if name not in sample.partial]
    columns = {name: Column(name, sample.rows.raw(name)) for name in names}
    reading = _reading(list(columns.values()), layout, reading, hints, source)
    keys = {
        key: name and _spelled(name, sample.rows)
        for key, name in hints.given("label", *COLUMN_KEYS).items()
    }
    keys = _with_label(keys, columns, reading, sample.rows)
    time = guess_time_column(_unclaimed(columns, keys), hints, sample.rows)
    times = _head_times(sample.head, time, reading)
    keys |= _slates(keys, _unclaimed(columns, keys | {"time": time and time.column}), sample, times)
    settings: dict[str, Any] = {"files": [source], "read": reading, "time": time, **keys}
    settings |= hints.given("lag", "negative_rate")
    settings["segments"] = [_spelled(name, sample.rows) for name in hints.segments or ()]
    settings["row_id"] = [_spelled(name, sample.rows) for name in hints.row_id or ()]
    proposal = guess_features(settings, columns, sample, hints.sides or ())
    proposal.warnings += _warnings(proposal.dataset, hints, layout)
    if hints.lag is None and times is not None:
        proposal.warnings += lag_warnings(proposal.dataset, sample.head, times)
    return proposal


def _sample(files: list[Path], hints: Hints, source: str) -> tuple[Reading, TextSample]:
    reading = parse(Reading, hints.stated("encoding", "quoting"), source, "read")
    try:
        return reading, sample_text(files, reading, source)
    except QuotingError as error:
        with suppress(InputError):
            if error.likely:
                reading = reading.model_copy(update={"quoting": error.likely})
                return reading, sample_text(files, reading, source)
        raise


def _spelled(name: str, rows: Batch) -> str:
    """The file's own spelling of a column that the user named."""
    rows.raw(name)
    return match(name, rows.names) or name


def _unclaimed(columns: dict[str, Column], keys: dict[str, Any]) -> list[Column]:
    return [column for name, column in columns.items() if name not in keys.values()]


def _reading(
    columns: list[Column], layout: FileLayout, reading: Reading, hints: Hints, source: str
) -> Reading:
    settings: dict[str, Any] = reading.model_dump() | hints.stated("decimal")
    parse(Reading, settings, "--decimal")
    if layout.format == "csv":
        settings["decimal"] = hints.decimal or guess_decimal(columns, layout.delimiter, source)
        settings["thousands"] = guess_thousands(columns, settings["decimal"])
        settings["names"] = () if layout.has_header else layout.names
    shown = [column for column in columns if fold(column.name) == fold(hints.shown or "")]
    if shown and not shown[0].holds_lists and shown[0].share(r"\S \S") > 0.5:
        settings["list_separators"] += " "
    return Reading(**settings)


def _with_label(
    keys: dict[str, Any], columns: dict[str, Column], reading: Reading, rows: Batch
) -> dict[str, Any]:
    """The keys, with the label and with whatever says how many impressions a row stands for."""
    keys, source = dict(keys), rows.source
    may_list = keys["shown"] is not None if "shown" in keys else not keys.get("impressions")
    if may_list:
        keys |= shape.guess_lists(columns, keys.get("shown"), keys.get("label"), reading, source)
    if not keys.get("label"):
        keys["label"] = guess_label(_unclaimed(columns, keys), reading.decimal, source).name
    label, rest = Column(keys["label"], rows.raw(keys["label"])), _unclaimed(columns, keys)
    if "impressions" not in keys and not keys.get("shown"):
        keys["impressions"] = shape.guess_impressions(rest, label, reading, source)
    if "weight" not in keys:
        keys["weight"] = shape.guess_weight(rest, label, reading)
    return keys


def _head_times(head: Batch, time: TimeColumn | None, reading: Reading) -> Array | None:
    with suppress(InputError):  # reading the log reports it, with the right row
        return head.times(time, reading).to_numpy() if time else None
    return None


def _slates(
    keys: dict[str, Any], columns: list[Column], sample: TextSample, times: Array | None
) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    if keys.get("shown"):
        # The slates and positions are made, and must not take the names of other columns.
        found = {
            key: f"list_{key}" if sample.rows.has(key) else key for key in ("slate", "position")
        }
        found["slate"] = slates.guess_page_view_id(columns) or found["slate"]
    else:
        if "slate" not in keys:
            head = [Column(column.name, sample.head.raw(column.name)) for column in columns]
            guess = slates.guess_test if keys.get("impressions") else slates.guess_slate
            found["slate"] = guess(head, times)
        found["position"] = slates.guess_position(
            columns, bool(keys.get("slate") or found.get("slate"))
        )
    return {key: name for key, name in found.items() if key not in keys}


def _warnings(dataset: Dataset, hints: Hints, layout: FileLayout) -> list[str]:
    warnings = [
        f"It looks as if {name!r} {meaning}. If not, pass --{key} none."
        for key, meaning in _GUESSED.items()
        if (name := getattr(dataset, key))
        and not getattr(hints, key)
        and not (key == "slate" and dataset.shown)
    ]
    for table in dataset.side_tables:
        warnings += side_warnings(table)
    if dataset.read.quoting != hints.quoting:
        warnings.append(
            f"The quotes are not standard CSV, so read.quoting is {dataset.read.quoting}."
        )
    if not layout.has_header:
        warnings.append("The first line looks like data, so the columns are named by their place.")
    return warnings
