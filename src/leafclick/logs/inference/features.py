"""The roles and entities of a log whose label, time and shape are settled."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.leaks import find_leaks
from leafclick.logs.inference import shape
from leafclick.logs.inference.ages import guess_timestamp
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.content import vector_length
from leafclick.logs.inference.entities import guess_entities, guess_tastes
from leafclick.logs.inference.hints import Proposal
from leafclick.logs.inference.impressions import Impressions, flattened
from leafclick.logs.inference.label import clicks
from leafclick.logs.inference.matches import guess_match, has_spaced_ids
from leafclick.logs.inference.roles import Guess, as_typed, guess_role
from leafclick.logs.inference.sample import TextSample
from leafclick.logs.inference.sides import guess_side
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.options import Reading
from leafclick.schema import SECOND, Array, InputError, parse

_AFTER_THE_CLICK = (
    r"(is_|has_)?(conver(sions?|ted)|purchased?|attribution|nonclk|no_click)(_(value|time\w*))?|"
    r"liked|shared|is_(liked?|shared?|follow|comment|forward|hate|profile_enter)|"
    r"(\w+_)?(dwell|play|stay|watch)(_?time)(_m?s)?|dwell(_m?s)?|click_(time\w*|pos|delay)|"
    r"(next_|total_)?((dwell|play|stay|watch|read|view|listen|engage)(ing|ed|ment)?_?(time|duration)"
    r"|time_(spent|on_(page|site)))(_(ms|msec|s|sec|secs|seconds|fixed))?|"
    r"(next_|max_)?(scroll|read|watch)_?(percent(age)?|pct|depth|ratio)(_fixed)?|bounced?"
)
_OUTCOME_IN_A_REPORT = r"(avg_|total_)?(ctr|click_rate|cost|spend|spent|cpc|cpm|cpa|revenue|roas)"
_DECLARED = {
    "shown": Guess("categorical", "the items shown"),
    "position": Guess("numeric", "the position"),
    "slate": Guess("ignore", "the slate"),
    "weight": Guess("ignore", "the weight"),
    "impressions": Guess("ignore", "the count of impressions"),
    "baseline": Guess("ignore", "the baseline"),
}
_PARTIAL = Guess("ignore", "is not in every file", warn=True)
_SOON = 60 * SECOND


def guess_features(
    settings: dict[str, Any], columns: dict[str, Column], sample: TextSample, sides: Sequence[Path]
) -> Proposal:
    """Complete the settings of a dataset file with `columns`, and the keys that follow from it."""
    settings = dict(settings)
    guesses, rows = _roles(settings, columns, sample, sides)
    columns, rate, source = rows.columns, rows.rate, sample.rows.source
    _add_timestamps(settings, guesses, rows)
    _add_matches(settings, guesses, rows)
    if all(guess.role == "ignore" for guess in guesses.values()):
        reasons = "".join(f"; {name!r}: {guess.reason}" for name, guess in guesses.items())
        raise InputError(f"{source} has no column to learn from{reasons[:600]}. Add features.")
    categories = [columns[name] for name, guess in guesses.items() if guess.role == "categorical"]
    texts = [columns[name] for name, guess in guesses.items() if guess.role == "text"]
    is_counted = bool(settings.get("impressions"))
    settings = settings | guess_entities(categories, texts, rate, settings.get("shown"), is_counted)
    listed = [columns[name] for name, guess in guesses.items() if guess.role == "multi"]
    if settings["user"] and settings["item"]:
        settings["entities"] += guess_tastes(settings["user"], columns[settings["item"]], listed)
    vectors = [name for name, guess in guesses.items() if guess.role == "vector"]
    settings["dimensions"] = {name: vector_length(columns[name]) for name in vectors}
    settings["columns"] = {name: guess.role for name, guess in guesses.items()}
    settings["missing_in"] = {name: g.missing for name, g in guesses.items() if g.missing}
    return Proposal(
        parse(Dataset, settings, source),
        [f"The column {name!r} {guess.reason}." for name, guess in guesses.items() if guess.warn],
        {name: guess.reason for name, guess in guesses.items()},
    )


def _roles(
    settings: dict[str, Any], columns: dict[str, Column], sample: TextSample, sides: Sequence[Path]
) -> tuple[dict[str, Guess], Impressions]:
    time, reading, rate = settings["time"], settings["read"], sample.rate
    used = [settings["label"], *(time.columns if time else ())]
    declared = {settings[key]: guess for key, guess in _DECLARED.items() if settings.get(key)}
    columns = {name: column for name, column in columns.items() if name not in used}
    guesses = {name: _role(column, settings, rate) for name, column in columns.items()}
    clicked = _clicked(sample.rows.raw(settings["label"]), settings)
    times = None
    with suppress(InputError):  # reading the log reports it, with the right row
        times = sample.rows.times(time, reading).to_numpy() if time else None
    rows = Impressions(columns, clicked, times, rate)
    if settings.get("shown"):
        rows, per_item = flattened(rows, sample.rows, settings)
        guesses |= {name: guess_role(rows.columns[name], reading, rows.rate) for name in per_item}
    for path in sides:
        side = guess_side(path, rows.columns, list(sample.rows.names), reading, bool(time))
        settings["side_tables"] = [*settings.get("side_tables", ()), side.table]
        guesses |= {name: guess for name, guess in side.guesses.items() if name not in guesses}
        rows = rows._replace(columns=side.joined(rows.columns) | rows.columns)
    free = {name: guess for name, guess in guesses.items() if name not in declared}
    guesses |= _leaks(free, rows.columns, rows.clicked, reading, bool(settings.get("impressions")))
    guesses |= {name: _PARTIAL for name in sample.partial if name not in used}
    return {name: declared.get(name, guess) for name, guess in guesses.items()}, rows


def _undecided(guesses: dict[str, Guess]) -> list[str]:
    """The columns whose roles were neither declared nor settled by a warning."""
    return [name for name, g in guesses.items() if not g.warn and g not in _DECLARED.values()]


def _add_timestamps(settings: dict[str, Any], guesses: dict[str, Guess], rows: Impressions) -> None:
    time, decimal, settings["timestamps"] = settings["time"], settings["read"].decimal, {}
    starts = [side.valid_from for side in settings.get("side_tables", ())]
    for name in [name for name in _undecided(guesses) if name not in starts]:
        if time and (found := guess_timestamp(rows.columns[name], time, rows.times, decimal)):
            guesses[name], format = found
            settings["timestamps"] |= {name: {"format": format}} if format else {}


def _add_matches(settings: dict[str, Any], guesses: dict[str, Guess], rows: Impressions) -> None:
    reading, settings["matches"] = settings["read"], []
    categories = [rows.columns[name] for name, g in guesses.items() if g.role == "categorical"]
    # Parting lists at spaces too would cut up a value such as `free shipping`.
    may_part_at_spaces = " " in reading.list_separators or not (
        settings.get("shown") or any(guess.role == "multi" for guess in guesses.values())
    )
    for name in _undecided(guesses):
        column, guess, separators = rows.columns[name], guesses[name], reading.list_separators
        if may_part_at_spaces and not column.holds_lists and has_spaced_ids(column):
            separators = separators.replace(" ", "") + " "
        elif not column.holds_lists or guess.role in ("vector", "timestamp"):
            continue
        if found := guess_match(column, guess, categories, rows.clicked, separators):
            guesses[name] = found.role
            categories = [category for category in categories if category is not column]
            if found.match:
                settings["matches"].append(found.match)
                reading = reading.model_copy(update={"list_separators": separators})
    settings["read"] = reading
    settings["matches"] = [
        m for m in settings["matches"] if guesses[m.column].role == "categorical"
    ]


def _role(column: Column, settings: dict[str, Any], sampled: float) -> Guess:
    guess = guess_role(column, settings["read"], sampled)
    if (
        settings.get("weight")
        or settings.get("impressions")
        or column.share(r"^\d+([.,]\d+)?$") < 1
    ):
        return guess
    if column.is_named(shape.IMPRESSIONS) and guess.role != "ignore" and len(column.stated) > 2:
        reason = (
            "looks like a count of impressions, so it is ignored. If the label counts the clicks "
            "among them, pass it as --impressions; if it is true of each of them, as --weight"
        )
        return Guess("ignore", reason, warn=True)
    if column.is_named("weight") and guess.role != "ignore":
        reason = (
            "is taken as a feature. If it says how many rows each stands for, pass it as --weight"
        )
        return guess._replace(reason=reason, warn=True)
    return guess


def _clicked(label: pa.Array, settings: dict[str, Any]) -> Array:
    reading = settings["read"]
    if settings.get("impressions"):
        with suppress(values.BadValue):
            counts = values.numbers(label, (), reading.decimal, reading.thousands)
            return counts.fill_null(0).to_numpy() > 0
    return clicks(label, reading.decimal)


def _leaks(
    guesses: dict[str, Guess],
    columns: dict[str, Column],
    clicked: Array,
    reading: Reading,
    aggregated: bool,
) -> dict[str, Guess]:
    typed = pa.table({name: as_typed(columns[name], guesses[name], reading) for name in guesses})
    pattern = f"{_AFTER_THE_CLICK}|{_OUTCOME_IN_A_REPORT}" if aggregated else _AFTER_THE_CLICK
    named = [name for name in guesses if columns[name].is_named(pattern)]
    leaks = dict.fromkeys(named, "its name says that it follows the impression")
    leaks |= find_leaks(typed, clicked, aggregated)
    reason = "may give the label away, so it is ignored: "
    return {
        name: Guess("ignore", reason + evidence, guesses[name].missing, warn=True)
        for name, evidence in leaks.items()
    }


def lag_warnings(dataset: Dataset, head: Batch, times: Array) -> list[str]:
    """With no lag, a user's click counts towards their next impression, however soon that is."""
    if dataset.user is None:
        return []
    users = head.raw(dataset.user).dictionary_encode().indices.fill_null(-1).to_numpy()
    order = np.lexsort([times, users])
    gaps = np.diff(times[order])[(np.diff(users[order]) == 0) & (users[order][1:] >= 0)]
    moments = np.count_nonzero(gaps) + len(np.unique(users))
    share = np.count_nonzero((gaps > 0) & (gaps <= _SOON)) / moments
    if share < 0.1:
        return []
    return [
        f"A lag of 0s is likely to flatter the results: {share:.0%} of impressions come within a "
        "minute of the same user's last, whose click a live system may not know yet. Pass --lag "
        "with the time that a label takes to arrive, such as 10m."
    ]
