"""Whether a column is categorical, numeric, text, a vector, or of no use to a model."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.roles.text import MAX_CHARACTERS
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.content import is_text, vector_length
from leafclick.logs.inference.time import TIME_OF_DAY, time_formats
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import shown
from leafclick.logs.io.nested import JSON_RECORDS
from leafclick.logs.io.options import Reading
from leafclick.logs.io.vectors import MAX_DIMENSIONS
from leafclick.schema import Array

_ID = r"id|uid|uuid|guid|key|code|hash|(user|item|ad|site|app|device|request|session|row)id"
_CATEGORY = (
    rf"{_ID}|c|cat|cate|category|type|kind|class|group|segment|zip|postcode|region|country|city|"
    r"gender|brand|tag|user|item|ad|campaign|advertiser|creative|site|app|device|publisher|os"
)
_NUMERIC = (
    r"n|num|count|cnt|total|sum|price|bid|cost|amount|age|score|rate|ratio|width|height|length|"
    r"duration|days|hours|minutes|seconds|ms|views|visits|clicks|impressions|position|pos|rank|i"
)
_NOT_AS_A_NUMBER = r"^(0\d|\d\d+[eE]\d+$)"  # 007, hexadecimal 12e45678
_LONG_ID = rf"^\d{{16,}}$|{values.ROUNDED_ID}"
_ANALYTICS_ID = r"^\d{6,10}\.\d{10}$"  # as Google Analytics writes them
_FEW = 12  # so few whole numbers do as well as categories, whatever they are


class Guess(NamedTuple):
    role: str
    reason: str
    missing: tuple[str, ...] = ()  # words among its numbers
    warn: bool = False


def guess_role(column: Column, reading: Reading, sampled: float) -> Guess:
    """A role and the reason for it. The column holds the share `sampled` of the rows read."""
    if len(column.distinct) == 0:
        return Guess("ignore", "no plain values")
    if len(column.distinct) == 1 and column.texts.null_count == 0:
        return Guess("ignore", "constant")
    if column.is_named(r"index_level_\d+|unnamed_0"):
        return Guess("ignore", "pandas' index")
    if length := vector_length(column):
        if length > MAX_DIMENSIONS:
            reason = (
                f"holds vectors of over {MAX_DIMENSIONS:,} numbers, the limit, so it is ignored"
            )
            return Guess("ignore", reason, warn=True)
        return Guess("vector", f"lists of {length} numbers")
    if column.share(JSON_RECORDS) == 1:
        return Guess("ignore", "records with too many fields or levels")
    if column.share(lists.BRACKETED) == 1 and column.share(r"^\[[\pL _-]+\]$") < 1:
        recur = len(column.items.unique()) < len(column.items) / 2
        return (
            Guess("multi", "lists")
            if recur
            else Guess("ignore", "lists of values that seldom recur")
        )
    if time_formats(column):
        return Guess("ignore", "another time")
    if column.share(TIME_OF_DAY) == 1 and len(column.stated) > 24:
        reason = (
            "holds a time of day, so it is ignored. To add it to the date, pass it as --time-of-day"
        )
        return Guess("ignore", reason, warn=True)
    unique = len(column.distinct) >= max(20, column.counts.sum() * (1 - 0.05 * sampled))
    words = column.stated.filter(
        pc.match_substring_regex(column.stated, r"^\PN*$|^#DIV")
    ).to_pylist()
    numbers = _numbers(column, words, reading)
    if numbers is None:
        return _text_role(column, unique)
    guess = _number_role(column, numbers, unique)
    if words and guess.role in ("numeric", "count"):
        reason = f"holds numbers, with {', '.join(map(repr, words))} read as missing"
        return Guess(guess.role, reason, tuple(words), warn=True)
    return guess


def _numbers(column: Column, words: list[str], reading: Reading) -> Array | None:
    """The column's numbers in row order, if it holds numbers and at most a few words."""
    if len(words) > min(3, len(column.stated) // 4) or _is_written_like_an_id(column):
        return None
    try:
        found = values.numbers(column.texts, words, reading.decimal, reading.thousands)
    except values.BadValue:
        return None
    return found.drop_null().to_numpy() if found.null_count < len(found) else None


def _is_written_like_an_id(column: Column) -> bool:
    """One long number is an outlier, such as a placeholder for infinity. Many are ids."""
    long = pc.match_substring_regex(column.distinct, _LONG_ID).to_numpy(zero_copy_only=False)
    dotted = column.is_named(rf"(.*_)?({_ID})") and column.share(r"^\d+\.\d*[1-9]") > 0
    many = long.sum() > 1 and column.counts[long].sum() > 0.01 * column.counts.sum()
    return bool(
        many or dotted or column.share(_ANALYTICS_ID) > 0.9 or column.share(_NOT_AS_A_NUMBER)
    )


def _text_role(column: Column, unique: bool) -> Guess:
    prose = column.share(r"\(.*\)") > 0.5  # such as a browser's user agent
    if column.holds_lists and not prose and len(column.items.unique()) < len(column.distinct):
        return Guess("multi", "several values in a cell")
    if is_text(column):
        if pc.max(pc.utf8_length(column.distinct)).as_py() > MAX_CHARACTERS:
            reason = f"has text of over {MAX_CHARACTERS:,} characters, the limit, so it is ignored"
            return Guess("ignore", reason, warn=True)
        return Guess("text", "free text")
    if other := _non_number(column):
        reason = f"holds amounts but also {shown(other)}, so it is not read as numbers"
        return Guess("ignore" if unique else "categorical", reason, warn=True)
    if unique:
        return Guess("ignore", "a different value on nearly every row")
    return Guess("categorical", "text")


def _non_number(column: Column) -> str | None:
    """A value that keeps a column of amounts from being numbers, such as 12 kg or $3.50."""
    amounts = column.share(r"^\D{0,4}\d[\d, ]*[.,]\d+\D{0,4}$|^\p{Sc} ?\d|\d ?[\p{Sc}%]$")
    if _is_named_numeric(column):
        amounts += column.share(r"^-?\d+$")
    others = column.stated.filter(pc.invert(pc.match_substring_regex(column.stated, r"^[-\d.,]+$")))
    return others[0].as_py() if amounts > 0.5 and len(column.stated) > _FEW and others else None


def _is_named_numeric(column: Column) -> bool:
    return column.mentions(_NUMERIC) and not column.is_named(rf"(.*_)?({_ID})")


def _number_role(column: Column, numbers: Array, unique: bool) -> Guess:
    if (numbers != np.floor(numbers)).any():
        return Guess("numeric", "fractional numbers")
    size = np.abs(numbers)
    numbers = numbers[size <= 1000 * (np.quantile(size, 0.99, method="lower") + 1)]  # no outliers
    named_numeric = _is_named_numeric(column)
    if unique and not named_numeric and _is_row_id(column, numbers):
        return Guess("ignore", "a row id")
    if not named_numeric and column.is_named(rf"(.*_)?({_CATEGORY})(_?\d+)?"):
        return Guess("categorical", "named like an id or a category")
    if not (named_numeric or unique or _is_distributed_like_a_number(numbers)):
        return Guess("categorical", "whole numbers that look like codes")
    if numbers.min() >= 0 and numbers.max() > 10 * (np.median(numbers) + 1):
        return Guess("count", "whole numbers with a long tail")
    return Guess("numeric", "whole numbers that look like amounts")


def _is_row_id(column: Column, numbers: Array) -> bool:
    rising = (np.diff(numbers) > 0).mean() > 0.95
    dense = np.ptp(numbers) < 2 * len(numbers)
    return bool(column.mentions(_ID) or rising or dense or np.median(numbers) > 1e9)


def _is_distributed_like_a_number(numbers: Array) -> bool:
    """Neighbouring amounts are about as common as each other, or they bunch within their range.

    Codes are scattered evenly, and one code's frequency says nothing of the next one's.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) <= _FEW:
        return False
    frequency = np.log(counts) - np.log(counts).mean()
    smooth = frequency[1:] @ frequency[:-1] > 0.6 * (frequency @ frequency)
    low, high = np.quantile(distinct, [0.25, 0.75])
    return bool(smooth or (len(distinct) > 100 and high - low < 0.3 * np.ptp(distinct)))


def as_typed(column: Column, guess: Guess, reading: Reading) -> pa.Array:
    """The column as the pipeline would read it."""
    if guess.role in ("numeric", "count"):
        return values.numbers(column.texts, guess.missing, reading.decimal, reading.thousands)
    return column.texts
