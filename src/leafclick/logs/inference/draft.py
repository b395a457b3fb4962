"""A dataset file for a log that has none, put together from the guesses."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset, Reading
from leafclick.logs.datasets.leaks import find_leaks
from leafclick.logs.datasets.summary import Sample
from leafclick.logs.inference.clock import guess_format, guess_time
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.entities import guess_entities
from leafclick.logs.inference.label import clicks, guess_label
from leafclick.logs.inference.marks import guess_decimal, guess_thousands
from leafclick.logs.inference.roles import Guess, as_typed, guess_role
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.layout import Layout, find_layout, match
from leafclick.schema import InputError, parse

ROWS_READ = 2_000_000  # shared between the files
_AFTER_THE_CLICK = (
    r"(is_|has_)?(conver(sion|ted)|purchased?|attribution|nonclk|no_click)(_(value|time\w*))?|"
    r"liked|shared|is_(liked?|shared?|follow|comment|forward|hate|profile_enter)|"
    r"(\w+_)?(dwell|play|stay|watch)(_?time)(_m?s)?|dwell(_m?s)?|click_(time\w*|pos|delay)"
)


@dataclass(frozen=True)
class Hints:
    """What the user has said about a file. None leaves the matter to a guess."""

    label: str | None = None
    time: str | None = None  # "none" takes the rows in their order
    time_format: str | None = None
    zone: str | None = None
    encoding: str | None = None
    decimal: str | None = None


@dataclass
class Proposal:
    dataset: Dataset
    warnings: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # why each column has its role


def draft(path: Path, files: list[Path], hints: Hints) -> Proposal:
    source = str(path)
    reading = parse(Reading, {"encoding": hints.encoding or "utf-8"}, "--encoding")
    layout = find_layout(files[0], reading)
    sample, partial = _sample(files, reading)
    rows = Batch(sample.table(), source)
    if len(rows) == 0:
        raise InputError(f"{source} has no rows. Export it again.")
    columns = {name: Column(name, rows.raw(name)) for name in rows.names if name not in partial}
    reading = _reading(list(columns.values()), layout, reading, hints, source)
    if hints.label:
        label = _take(columns, hints.label, rows)
    else:
        label = columns.pop(guess_label(list(columns.values()), reading.decimal, source).name)
    clock = _clock(columns, hints, rows)
    guesses = _roles(columns, label, reading, sample.rate)
    guesses |= dict.fromkeys(partial, Guess("ignore", "is not in every file", warn=True))
    features = _features(guesses, columns, sample.rate, source)
    settings = {"files": [source], "read": reading, "label": label.name, "time": clock, **features}
    reasons = {name: guess.reason for name, guess in guesses.items()}
    return Proposal(parse(Dataset, settings, source), _warnings(guesses, layout), reasons)


def _features(
    guesses: dict[str, Guess], columns: dict[str, Column], sampled: float, source: str
) -> dict[str, Any]:
    if all(guess.role == "ignore" for guess in guesses.values()):
        reasons = "".join(f"; {name!r}: {guess.reason}" for name, guess in guesses.items())
        raise InputError(f"{source} has no column to learn from{reasons[:600]}. Add features.")
    categories = [columns[name] for name, guess in guesses.items() if guess.role == "categorical"]
    return {
        "columns": {name: guess.role for name, guess in guesses.items()},
        "missing_in": {name: guess.missing for name, guess in guesses.items() if guess.missing},
        **guess_entities(categories, sampled),
    }


def _sample(files: list[Path], reading: Reading) -> tuple[Sample, list[str]]:
    """Rows from the top of every file, as text; and the columns that only some files have."""
    sample = Sample()
    names: list[str] = []
    partial: dict[str, None] = {}
    for path in files:
        with closing(file_batches(path, reading)) as batches:
            for batch in batches:
                names = names or batch.names
                partial |= {name: None for name in names if not batch.has(name)}
                partial |= {name: None for name in batch.names if not match(name, names)}
                filled = batch.without_empty_rows()
                sample.add(pa.table({name: _texts(filled, name) for name in names}))
                if batch.start + len(batch) >= ROWS_READ / len(files):
                    break
    return sample, list(partial)


def _texts(batch: Batch, name: str) -> pa.Array:
    try:
        return values.without(batch.read(name, values.text), [""])
    except InputError:
        return pa.nulls(len(batch), pa.string())


def _reading(
    columns: list[Column], layout: Layout, reading: Reading, hints: Hints, source: str
) -> Reading:
    settings: dict[str, Any] = {"encoding": reading.encoding, "decimal": hints.decimal or "."}
    parse(Reading, settings, "--decimal")
    if layout.format == "csv":
        settings["decimal"] = hints.decimal or guess_decimal(columns, layout.delimiter, source)
        settings["thousands"] = guess_thousands(columns, settings["decimal"])
        settings["names"] = () if layout.has_header else layout.names
    return Reading(**settings)


def _take(columns: dict[str, Column], name: str, rows: Batch) -> Column:
    """Remove and return the column that the user named."""
    texts = rows.raw(name)
    name = match(name, rows.names) or name
    return columns.pop(name, Column(name, texts))


def _clock(columns: dict[str, Column], hints: Hints, rows: Batch) -> dict[str, str] | None:
    if hints.time == "none":
        return None
    name = hints.time
    if name is None:
        found = guess_time(list(columns.values()), rows.source)
        if found is None and hints.time_format:
            raise InputError(f"{rows.source}: name the column for --time-format, with --time.")
        if found is None:
            return None
        name = found.name
    column = _take(columns, name, rows)
    format = hints.time_format or guess_format(column, rows.source)
    return {"column": column.name, "format": format, "zone": hints.zone or "UTC"}


def _roles(
    columns: dict[str, Column], label: Column, reading: Reading, sampled: float
) -> dict[str, Guess]:
    guesses = {name: guess_role(column, reading, sampled) for name, column in columns.items()}
    typed = pa.table({name: as_typed(columns[name], guesses[name], reading) for name in columns})
    named = [name for name, column in columns.items() if column.is_named(_AFTER_THE_CLICK)]
    leaks = dict.fromkeys(named, "its name says that it follows the impression")
    leaks |= find_leaks(typed, clicks(label.texts, reading.decimal))
    for name, evidence in leaks.items():
        reason = f"may give the label away, so it is ignored: {evidence}"
        guesses[name] = Guess("ignore", reason, guesses[name].missing, warn=True)
    return guesses


def _warnings(guesses: dict[str, Guess], layout: Layout) -> list[str]:
    warnings = [
        f"The column {name!r} {guess.reason}." for name, guess in guesses.items() if guess.warn
    ]
    if not layout.has_header:
        warnings.append("The first line looks like data, so the columns are named by their place.")
    return warnings
