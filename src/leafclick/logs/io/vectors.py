"""Cells that hold a vector, as Arrow lists of float32."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists, values
from leafclick.schema import Array

MAX_DIMENSIONS = 4096
LARGEST = 1e6  # of a number in a vector
_NOT_A_VECTOR = "is not a list of numbers. Write a vector like [0.12, -0.5], with all its numbers"


def read(column: pa.Array, dimensions: int | None, missing: Sequence[str] = ()) -> pa.Array:
    """Vectors of this length or, without one, of the commonest. An empty one is missing.

    >>> read(pa.array(["[1, 2.5]", "[3 4]", "{5,6}", "7|8", "[]", "NULL"]), 2).to_pylist()
    [[1.0, 2.5], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], None, None]
    """
    if isinstance(column, pa.ExtensionArray):  # such as a tensor
        column = column.storage
    cells = column if lists.is_list(column) else split(column, missing)
    sizes = lists.lengths(cells)
    _check_sizes(sizes, dimensions)
    try:
        numbers = _numbers(values.plain(cells.flatten()))
    except values.BadValue as bad:
        row = int(np.searchsorted(np.cumsum(sizes), bad.index, "right"))
        raise values.BadValue(row, bad.fault) from None
    return lists.from_items(numbers, sizes, absent=pa.array(sizes == 0))


def split(column: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """The items of lists as JSON, Python, NumPy and PostgreSQL write them, or with no brackets."""
    texts = values.without(values.text(column), (*values.NOT_A_NUMBER, "nan", "NaN", *missing))
    values.refuse(pc.match_substring_regex(texts, r"^\[\s*\["), _NOT_A_VECTOR)
    for mark in ',;|"':
        if pc.match_substring(texts, mark).true_count:
            texts = pc.replace_substring(texts, mark, " ")
    return pc.ascii_split_whitespace(values.without(pc.ascii_trim(texts, "[]{}() \t\r\n"), [""]))


def _check_sizes(sizes: Array, dimensions: int | None) -> None:
    fault = f"has over {MAX_DIMENSIONS:,} numbers, the limit for a vector. Use a smaller encoder"
    values.refuse(pa.array(sizes > MAX_DIMENSIONS), fault)
    wanted = dimensions or np.bincount(sizes[sizes > 0], minlength=1).argmax()
    if len(wrong := np.flatnonzero((sizes > 0) & (sizes != wanted))):
        raise values.BadValue(
            wrong[0],
            f"has a length of {sizes[wrong[0]]:,}, and this column's vectors have {wanted:,} "
            "numbers. Make them all with one encoder, and write them in full",
        )


def _numbers(items: pa.Array) -> pa.Array:
    if pa.types.is_nested(items.type) and len(items):
        raise values.BadValue(0, _NOT_A_VECTOR)
    if items.type != pa.float32():
        is_plain = values.is_number(items) or pa.types.is_boolean(items.type)
        items = items if is_plain else values.text(items)
        # By way of float64, as a request's numbers come, so that both round alike.
        wide = values.convert(items, lambda part: part.cast("float64", safe=False), _NOT_A_VECTOR)
        items = wide.cast(pa.float32(), safe=False)
    numbers = items.to_numpy(zero_copy_only=False)
    if len(numbers) and not -LARGEST <= numbers.min() <= numbers.max() <= LARGEST:
        fault = "has NaN or a missing number. For a vector that is missing, leave the cell empty"
        values.refuse(pa.array(np.isnan(numbers)), fault)
        fault = f"has a number beyond ±{LARGEST:,.0f}, the limit. Scale the vectors down"
        values.refuse(pa.array(np.abs(numbers) > LARGEST), fault)
    return items
