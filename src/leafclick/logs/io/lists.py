"""Cells that hold several values, as Arrow lists."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import values
from leafclick.schema import Array

MAX_ITEMS = 10_000
BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\})$"  # as JSON, Python, NumPy and PostgreSQL write a list
RECORD = r"""^\[?\s*\{\s*(("[^"]*"|'[^']*')\s*:|\w+=.*\})"""  # in JSON, Python or Athena
_SPACED_NUMBERS = re.compile(r"(\s*(nan|[-+]?\.?\d[\d.eE+-]*)(?!\S))*\s*")  # as NumPy prints them
_QUOTED_OR_BARE = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s,][^,]*)""")
_ID = r"""(?:\d++|"\w++"|'\w++')"""
_IDS = re.compile(rf"\[{_ID}(?:, ?{_ID})*+\]")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_NOT_A_LIST = (
    'is not a list of plain values. Write it like ["a", "b"] or a|b, or name a field like items.id'
)
_NULLS = ("", "null", "NULL", "None", "nan")


def is_list(column: pa.Array) -> bool:
    return pa.types.is_nested(column.type) and hasattr(column.type, "value_type")


def holds_lists(column: pa.Array) -> bool:
    """Whether a column is of lists by its type, or by the brackets around every value."""
    if column.type not in (pa.string(), pa.large_string()):
        return is_list(column)
    bracketed = pc.match_substring_regex(values.without(values.text(column), [""]), BRACKETED)
    return bracketed.true_count > 0 and bracketed.false_count == 0


def separator_pattern(separators: str) -> str:
    return "[" + "".join(f"\\x{{{ord(mark):x}}}" for mark in separators) + "]"


def as_lists(column: pa.Array, separators: str) -> pa.Array:
    """Each cell's items."""
    if not is_list(column):
        texts = values.text(column).dictionary_encode()
        cells = []
        for cell in texts.dictionary.to_pylist():
            try:
                cells.append(split_cell(cell, separators))
            except values.BadValue as bad:
                first = pc.index(texts.indices, len(cells)).as_py()
                raise values.BadValue(first, bad.fault) from None
        column = pa.array(cells, pa.list_(pa.string())).take(texts.indices)
    values.refuse(pa.array(lengths(column) > MAX_ITEMS), f"has over {MAX_ITEMS:,} items, the limit")
    return column


def split_cell(cell: str, separators: str) -> list[str | None]:
    """Text without brackets is split at any of `separators`.

    >>> [split_cell(cell, "|") for cell in ["a|b", "[1, 2]", "['x, y']", "[3 4]", "[a b]", "[]"]]
    [['a', 'b'], ['1', '2'], ['x, y'], ['3', '4'], ['a b'], []]
    """
    if not re.match(BRACKETED, cell):
        if re.match(RECORD, cell) or re.match(r"""\[["']""", cell):
            raise values.BadValue(0, _NOT_A_LIST)
        return [item for item in re.split(f"[{re.escape(separators)}]", cell) if item.strip()]
    if _IDS.fullmatch(cell):  # as a long list usually is; the rest takes ten times as long
        return re.findall(r"\w+", cell)
    inside = cell[1:-1]
    if '"' in inside or "'" in inside:
        found = _QUOTED_OR_BARE.findall(inside)
    else:
        spaced = _SPACED_NUMBERS.fullmatch(inside)
        found = [("", "", item.strip() or "null") for item in inside.split(None if spaced else ",")]
    if any(re.match(r"(\w+=)?[\[{]", bare) for _, _, bare in found):
        raise values.BadValue(0, _NOT_A_LIST)
    return [
        (None if bare.strip() in _NULLS else bare) if bare else _unescaped(double or single)
        for double, single, bare in found
    ]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return _ESCAPED.get(escape[0][1], escape[0][1])
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return _ESCAPE.sub(character, text) if "\\" in text else text


def lengths(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def from_items(items: pa.Array, sizes: Array, absent: pa.Array | None = None) -> pa.Array:
    offsets = pa.array(np.r_[0, np.cumsum(sizes)].astype(np.int32))
    return pa.ListArray.from_arrays(offsets, items, mask=absent)


def parents(lists: pa.Array) -> Array:
    """The row of each item of `lists.flatten()`."""
    return np.repeat(np.arange(len(lists)), lengths(lists))


def aligned(column: pa.Array, sizes: Array, separators: str) -> pa.Array:
    """The items of cells that must have these sizes. An empty cell gives missing values."""
    cells = as_lists(column, separators)
    absent = cells.is_null().to_numpy(zero_copy_only=False)
    fault = "does not have one value for each item shown. Correct it, or change the column's role"
    values.refuse(pa.array((lengths(cells) != sizes) & ~absent), fault)
    gaps = np.repeat(absent, sizes)
    return cells.flatten().take(pa.array(np.cumsum(~gaps) - 1, mask=gaps))


def categories(
    column: pa.Array, separators: str, missing: tuple[str, ...] = ()
) -> tuple[pa.Array, Array]:
    """Every item of every cell as a category, and the row that each is from."""
    cells = as_lists(column, separators)
    rows = parents(cells)
    try:
        return values.categories(values.plain(cells.flatten()), missing), rows
    except values.BadValue as bad:
        raise values.BadValue(rows[bad.index] if len(rows) else 0, bad.fault) from None


def as_text(column: pa.Array) -> pa.Array:
    """Any column as a text file would hold it, with a list as JSON."""
    if not is_list(column):
        return values.text(column)
    if pa.types.is_floating(column.type.value_type):  # there may be hundreds in each cell
        numbers = values.text(column.flatten()).fill_null("null")
        listed = from_items(numbers, lengths(column), absent=column.is_null())
        return pc.binary_join_element_wise("[", pc.binary_join(listed, ", "), "]", "")
    items = iter(values.text(values.plain(column.flatten())).to_pylist())
    cells = [[next(items) for _ in range(size)] for size in lengths(column)]
    absent = column.is_null().to_numpy(zero_copy_only=False)
    return pa.array([json.dumps(cell) for cell in cells], pa.string(), mask=absent)
