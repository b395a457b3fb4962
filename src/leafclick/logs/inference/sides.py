"""A side file that nobody has described: its key, its `valid_from` and its columns' roles."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import SideTable
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.roles import Guess, guess_role
from leafclick.logs.inference.sample import sample_text
from leafclick.logs.inference.time import time_formats
from leafclick.logs.io import values
from leafclick.logs.io.folders import find_files
from leafclick.logs.io.layout import match
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

_ID = r"(.*_)?(id|key|uuid|guid|sku|code)|(user|item|ad)id"
_START = r"from|since|start|effective|as_of|updated?|modified|changed|snapshot"
_END = r"(.*_)?(valid|effective)_(to|until|till|through|end)(_.*)?|is_(current|latest)"
_TALLY = r"views|clicks|impressions|likes|shares|plays|reads|comments|sales|ctr|popularity"
_SHARED = 0.2  # of the log's keys, that a side file must have for a key of another name


@dataclass
class SideDraft:
    table: SideTable
    keys: pa.Array  # of the sampled rows
    columns: dict[str, Column]  # those that the log lacks
    guesses: dict[str, Guess]

    def joined(self, log: Mapping[str, Column]) -> dict[str, Column]:
        """The columns, with a value for each of the log's sampled rows."""
        rows = pc.index_in(values.categories(log[self.table.key].texts), self.keys)
        return {name: Column(name, side.texts.take(rows)) for name, side in self.columns.items()}


def guess_side(
    path: Path, log: Mapping[str, Column], names: list[str], reading: Reading, is_timed: bool
) -> SideDraft:
    """`names` are all the log's own columns. `log` has sampled values, a row for each item."""
    path, reading = path.expanduser().resolve(), reading.model_copy(update={"names": ()})
    sample = sample_text(find_files(path), reading, str(path))
    columns = {name: Column(name, sample.rows.raw(name)) for name in sample.rows.names}
    own, key = _guess_key(list(columns.values()), {n: log[n] for n in names if n in log}, path)
    del columns[own.name]
    valid_from = _guess_valid_from(own, list(columns.values())) if is_timed else None
    own_key = None if match(key, [own.name]) else own.name
    table = SideTable(file=str(path), key=key, own_key=own_key, valid_from=valid_from)
    columns = {name: column for name, column in columns.items() if not match(name, names)}
    guesses = {name: _role(column, table, reading, sample.rate) for name, column in columns.items()}
    return SideDraft(table, values.categories(own.texts), columns, guesses)


def side_warnings(table: SideTable) -> list[str]:
    """The guesses that a user should check."""
    warnings = []
    if table.own_key:
        warnings.append(f"It looks as if {table.own_key!r} in {table.name} is {table.key!r}.")
    if table.valid_from:
        warnings.append(
            f"{table.name} repeats its keys, and it looks as if {table.valid_from!r} says from "
            "when each row is in force. If not, correct valid_from in the dataset file."
        )
    return warnings


def _guess_key(side: list[Column], log: Mapping[str, Column], path: Path) -> tuple[Column, str]:
    """The side file's column and the log's. The key has the most values of those that could be."""
    pairs = []
    for own in (column for column in side if not time_formats(column)):
        key = match(own.name, list(log))
        if key is None and own.is_named(_ID):
            key = _with_the_same_values(own, log, path)
        if key:
            pairs.append((own, key))
    if not pairs:
        raise InputError(
            f"{path} has no column to join to the log by. Give its key the name that it has in the "
            "log, or list the file under side_tables in the dataset file."
        )
    return max(pairs, key=lambda pair: (pair[0].is_named(_ID), len(pair[0].distinct)))


def _with_the_same_values(own: Column, log: Mapping[str, Column], path: Path) -> str | None:
    """Users and items may both be numbered from 1, so the file's name counts first."""
    known, file = values.categories(own.distinct), Column(path.name, own.texts)
    scores = {}
    for name, column in log.items():
        found = pc.is_in(column.distinct, known).true_count
        if found > _SHARED * len(column.distinct):
            is_namesake = file.mentions(f"{column.words.split('_')[0]}s?")
            scores[name] = (is_namesake, found)
    return max(scores, key=scores.__getitem__, default=None)


def _guess_valid_from(key: Column, others: list[Column]) -> str | None:
    """If keys repeat, the time column that tells their rows apart."""

    def versions(column: Column) -> int:
        pairs = pa.table({"key": key.texts, "time": column.texts})
        return len(pairs.group_by(pairs.column_names, use_threads=False).aggregate([]))

    times = [c for c in others if time_formats(c, c.mentions(_START)) and not c.is_named(_END)]
    telling = [column for column in times if versions(column) > len(key.distinct)]
    best = max(
        telling, key=lambda column: (column.mentions(_START), versions(column)), default=None
    )
    return best.name if best else None


def _role(column: Column, table: SideTable, reading: Reading, sampled: float) -> Guess:
    if column.name == table.valid_from:
        return Guess("ignore", "the side table's valid_from")
    if column.is_named(_END):
        return Guess("ignore", "says when a row was replaced, so it is ignored", warn=True)
    guess = guess_role(column, reading, sampled)
    if guess.role in ("numeric", "count") and column.mentions(_TALLY) and not table.valid_from:
        reason = (
            "may count later clicks, so it is ignored: its side table has no valid_from to say "
            "when each value was known"
        )
        return Guess("ignore", reason, warn=True)
    return guess
