"""Cells that hold several values, as Arrow lists."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import values
from leafclick.schema import Array

MAX_ITEMS = 10_000
BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\})$"  # as JSON, Python, NumPy and PostgreSQL write a list
_QUOTED_OR_BARE = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s,][^,]*)""")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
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
    """Each cell's items. Text without brackets is split at any of `separators`.

    >>> as_lists(pa.array(["a|b", "[1, 2]", "['x, y']", "[3 4]", "[]", None]), "|").to_pylist()
    [['a', 'b'], ['1', '2'], ['x, y'], ['3', '4'], [], None]
    """
    if not is_list(column):
        texts = values.text(column).dictionary_encode()
        split = re.compile(f"[{re.escape(separators)}]").split
        cells = [
            _bracketed_items(cell[1:-1])
            if re.match(BRACKETED, cell)
            else [item for item in split(cell) if item.strip()]
            for cell in texts.dictionary.to_pylist()
        ]
        column = pa.array(cells, pa.list_(pa.string())).take(texts.indices)
    values.refuse(pa.array(lengths(column) > MAX_ITEMS), f"has over {MAX_ITEMS:,} items, the limit")
    return column


def _bracketed_items(inside: str) -> list[str | None]:
    if '"' not in inside and "'" not in inside:
        items = map(str.strip, inside.split("," if "," in inside else None))
        return [None if item in _NULLS else item for item in items]
    return [
        (None if bare.strip() in _NULLS else bare) if bare else _unescaped(double or single)
        for double, single, bare in _QUOTED_OR_BARE.findall(inside)
    ]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return {"n": "\n", "t": "\t"}.get(escape[0][1], escape[0][1])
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
