"""Which column says whether an impression was clicked."""

import numpy as np
import pyarrow as pa

from leafclick.logs.inference.column import Column
from leafclick.logs.io import values
from leafclick.schema import Array, InputError

CLICK = r"click(ed|s)?|clk|clic|(ge)?klickt?|клик|点击|クリック"
_SURELY = rf"((is|was|has)_?)?({CLICK})|label"


def guess_label(columns: list[Column], decimal: str, source: str) -> Column:
    binary = [column for column in columns if is_binary(column, decimal)]
    named = [column for column in columns if column.is_named(_SURELY)]
    for candidates in (
        [column for column in binary if column.is_named(_SURELY)],
        named,  # its values are wrong, and reading them will say where
        [column for column in binary if column.is_named("y|target") or column.mentions(CLICK)],
        binary,
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    listed = ", ".join(repr(column.name) for column in (binary or columns)[:20])
    found = "These columns hold" if binary else "No column holds only"
    raise InputError(
        f"{source}: name the column that marks a click, with --label. "
        f"{found} 0 and 1, -1 and 1, or false and true{':' if binary else '. There are'} {listed}. "
        "For counts of clicks, add --impressions; for lists of items, --shown."
    )


def is_binary(column: Column, decimal: str) -> bool:
    if not 2 <= len(column.distinct) <= 8 or column.texts.null_count:
        return False
    try:
        return len(values.labels(column.distinct, decimal).unique()) == 2
    except values.BadValue:
        return False


def clicks(label: pa.Array, decimal: str) -> Array:
    """Which rows are clicks. None are, if the labels are bad: reading the log reports that."""
    try:
        return values.labels(label, decimal).to_numpy() == 1
    except values.BadValue:
        return np.zeros(len(label), bool)
