"""What one row stands for: an impression, a weighted one, a count of them, or a page view."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from leafclick.logs.inference.column import Column
from leafclick.logs.inference.label import CLICK, clicks, is_binary
from leafclick.logs.io import lists, values
from leafclick.logs.io.options import Reading
from leafclick.schema import Array, InputError

_COUNT_OF = r"((n|num|nb|total|sum)_)?({})(_(count|cnt|total|sum))?"
IMPRESSIONS = _COUNT_OF.format("impressions?|imps?|impr|displays?|shows|exposures")
_PERHAPS_IMPRESSIONS = _COUNT_OF.format("(page_?)?views|shown|count|cnt|n|total|trials|requests")
WEIGHT = r"(\w+_)?(weight|wt|w)"
_SURELY_WEIGHT = r"(sampl(e|ing)|row|example|instance|importance)_?(weight|wt)"
_ROWS_COMPARED, _BYTES_COMPARED = 2_000, 2_000_000
_NEARLY_ALL = 0.95  # a few rows that do not fit are faults, and reading the log names them


def guess_lists(
    columns: dict[str, Column], shown: str | None, label: str | None, reading: Reading, source: str
) -> dict[str, str]:
    """`shown` and `label`, where the items of one column are always among those of another."""
    if shown and label:
        return {"shown": shown, "label": label}
    listing = [c for c in columns.values() if c.name == shown or (not shown and c.holds_lists)]
    labels = [c for c in columns.values() if c.name == label or (not label and c.mentions(CLICK))]
    if not shown and any(is_binary(column, reading.decimal) for column in labels):
        return {}
    found = [
        {"shown": items.name, "label": clicked.name}
        for items in listing
        for clicked in labels
        if clicked is not items and _lists_within(clicked, items, reading.list_separators)
    ]
    if len(found) > 1 or (shown and not found):
        raise InputError(
            f"{source}: name the column that lists the items shown with --shown, and the one that "
            "lists the items clicked with --label."
        )
    return found[0] if found else {}


def _lists_within(clicked: Column, items: Column, separators: str) -> bool:
    compared = min(_ROWS_COMPARED, items.rows_within(_BYTES_COMPARED))

    def pairs(column: Column) -> set[tuple[int, str]]:
        found, rows = lists.categories(column.texts[:compared], separators)
        return set(zip(rows.tolist(), found.to_pylist(), strict=True))

    with suppress(values.BadValue):
        some, every = pairs(clicked), pairs(items)
        return len(every) > len(some) > 0 and len(some & every) >= _NEARLY_ALL * len(some)
    return False


def guess_impressions(
    columns: list[Column], label: Column, reading: Reading, source: str
) -> str | None:
    """The column that a label of click counts is out of."""
    counts = _numbers(label, reading)
    if counts is None or not (counts > 1).any() or (counts < 0).any():
        return None
    above = [
        column
        for column in columns
        if column.is_named(f"{IMPRESSIONS}|{_PERHAPS_IMPRESSIONS}")
        and (numbers := _numbers(column, reading)) is not None
        and (numbers < counts).mean() < 1 - _NEARLY_ALL
    ]
    surely = [column for column in above if column.is_named(IMPRESSIONS)]
    if surely or (counts > 1).sum() < 0.1 * (counts > 0).sum():  # a stray 2 is a bad label
        above = surely
    if len(above) > 1:
        raise InputError(
            f"{source}: {label.name!r} counts clicks. Name the column that counts impressions, "
            f"with --impressions. It could be {' or '.join(repr(column.name) for column in above)}."
        )
    return above[0].name if above else None


def guess_weight(columns: list[Column], label: Column, reading: Reading) -> str | None:
    """A column named as a sample weight, or one that undoes the down-sampling of non-clicks."""
    clicked = clicks(label.texts, reading.decimal)
    for column in columns:
        if column.is_named(WEIGHT) and (numbers := _numbers(column, reading)) is not None:
            of_clicks, of_others = numbers[clicked], numbers[~clicked]
            undoes_sampling = len(set(of_clicks)) == 1 and (of_others > of_clicks[0]).all()
            if undoes_sampling or column.is_named(_SURELY_WEIGHT):
                return column.name
    return None


def _numbers(column: Column, reading: Reading) -> Array | None:
    try:
        found: pa.Array = values.numbers(column.texts, (), reading.decimal, reading.thousands)
    except values.BadValue:
        return None
    return np.asarray(found.to_numpy(zero_copy_only=False))
