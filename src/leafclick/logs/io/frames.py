"""Rows in memory as a batch: a pandas frame, a list of dicts or an Arrow table."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from itertools import compress, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, Place
from leafclick.logs.io.layout import check_names, fold, match
from leafclick.logs.io.nested import MAX_DEPTH
from leafclick.schema import InputError

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame | pa.Table | Sequence[Mapping[str, Any]]"
EXACT = 2**53  # a float holds every whole number up to this
_SOURCE = "The frame"


def frame_batch(
    rows: Frame,
    wanted: Collection[str],
    may_list: Collection[str] = (),
    vectors: Collection[str] = (),
) -> Batch:
    """The rows, with only the `wanted` columns converted. Those of `may_list` may hold lists.

    A list or a record becomes JSON text, as it is in a file of JSON Lines. The numbers of
    `vectors` are spared that.
    """
    if isinstance(rows, pa.Table | pa.RecordBatch):
        check_names(_SOURCE, rows.column_names)
        return Batch(values.without_views(pa.table(rows)), _SOURCE)
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        keys = list(rows.columns)
    elif isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys((key for row in rows for key in row) if rows else wanted))
    else:
        raise InputError(
            f"Pass the rows as a DataFrame, a list of dicts or an Arrow table, "
            f"not as {type(rows).__name__}."
        )
    names = check_names(_SOURCE, [str(key).encode(errors="replace").decode() for key in keys])
    parents = [name[:at] for name in wanted for at, mark in enumerate(name) if mark == "."]
    whole, records, lists, of_numbers = (
        {match(n, names) for n in some} for some in (wanted, parents, may_list, vectors)
    )
    fields = {fold(field) for name in wanted for field in name.split(".")[1:]}
    columns = {name: pa.nulls(len(rows)) for name in names}
    for name, key in zip(names, keys, strict=True):
        if name in of_numbers and (numbers := _lists_of_numbers(rows, key)) is not None:
            columns[name] = numbers
        elif name in whole:
            columns[name] = _column(rows, key, name, may_nest=name in lists or name in records)
        elif name in records:
            columns[name] = _column(rows, key, name, may_nest=True, fields=fields)
    return Batch(pa.table(columns), _SOURCE)


def _lists_of_numbers(rows: Any, key: object) -> pa.Array | None:
    """None if Arrow cannot take the column as such, as when it mixes lists with text."""
    cells = [row.get(key) for row in rows] if isinstance(rows, list | tuple) else rows[key]
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        column = values.plain(pa.array(cells, from_pandas=True))
        if pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type):
            return column
    return None


def _column(
    rows: Any, key: object, name: str, may_nest: bool, fields: set[str] | None = None
) -> pa.Array:
    if isinstance(rows, list | tuple):
        cells = [row.get(key) for row in rows]
    else:
        if rows[key].dtype != object:
            with suppress(pa.ArrowException, TypeError, ValueError):  # a type that Arrow lacks
                return pa.array(rows[key], from_pandas=True)
        cells = rows[key].tolist()
    # A slate's rows often share a long list, which is then converted once.
    is_new = [not (may_nest and is_same_list(*pair)) for pair in pairwise([None, *cells])]
    for index, cell in enumerate(cells):
        if not is_new[index]:
            continue
        try:
            cells[index] = cell = plain_value(_pruned(cell, fields) if fields else cell)
            if isinstance(cell, list | dict) and not may_nest:
                raise values.BadValue(0, values.NOT_PLAIN)
        except values.BadValue as bad:
            place = Place(_SOURCE, index + 1)
            raise InputError(f"{place}, column {name!r}: the value {bad.fault}.") from None
    # Arrow refuses a mixture of types, so all but floats go through text.
    others = (cell for cell in cells if cell is not None and type(cell) is not float)
    if float in map(type, cells) and all(type(c) is int and abs(c) <= EXACT for c in others):
        return pa.array(cells, pa.float64())
    texts = map(as_text, compress(cells, is_new))
    written = [json.dumps(t) if isinstance(t, list | dict) else t for t in texts]
    column = pa.array(written, "string")
    return column if all(is_new) else column.take(np.cumsum(is_new) - 1)


def is_same_list(one: Any, other: Any) -> bool:
    """Whether two cells are lists, or arrays, of equal items."""
    if type(one) is not type(other) or type(one) not in (list, tuple, np.ndarray):
        return False
    with suppress(TypeError, ValueError):  # items that cannot be compared, such as pandas' NA
        return one is other or (
            np.array_equal(one, other) if hasattr(one, "ndim") else one == other
        )
    return False


def _pruned(cell: Any, fields: set[str], depth: int = 0) -> Any:
    """Records with only these fields, so that no other can be at fault."""
    if isinstance(cell, Mapping) and depth <= MAX_DEPTH:
        kept = [key for key in cell if fields.issuperset(map(fold, str(key).split(".")))]
        return {key: _pruned(cell[key], fields, depth + 1) for key in kept}
    if isinstance(cell, list | tuple) and depth <= MAX_DEPTH:
        return [_pruned(item, fields, depth + 1) for item in cell]
    return cell


def plain_value(value: Any, depth: int = 0) -> Any:
    """Any Python value as one that JSON has: None, a bool, a number, text, a list or a dict.

    >>> plain_value({"a": (np.int8(1), float("nan"), b"x")})
    {'a': [1, None, 'x']}
    """
    if value is None or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, Enum):
        return plain_value(value.value, depth)
    if isinstance(value, str | bytes | bytearray):
        return _utf8(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, float):
        return float(value) if value == value else None
    if isinstance(value, int):
        if abs(value) > sys.float_info.max:
            raise values.BadValue(0, "is too large a number. Pass an id as text")
        return int(value)
    if isinstance(value, np.floating):  # by its digits, so that a float32 of 0.1 stays 0.1
        return plain_value(float(str(value)))
    if isinstance(value, np.ndarray | np.bool_ | np.number) and value.dtype.kind not in "mM":
        return plain_value(value.tolist(), depth)
    if isinstance(value, Collection):
        return _plain_collection(value, depth)
    if type(value).__name__ in ("NAType", "NaTType") or str(value) in ("NaN", "NaT"):
        return None
    if type(value).__str__ is object.__str__ or isinstance(value, BaseModel):  # it has only a repr
        raise values.BadValue(0, f"is of the type {type(value).__name__}. Pass text or a number")
    return _utf8(str(value))  # a time, a Decimal, a UUID, ...


def _utf8(text: str | bytes | bytearray) -> str:
    try:
        return (str.encode(text) if isinstance(text, str) else text).decode()
    except UnicodeError:
        raise values.BadValue(0, "is not UTF-8 text. Decode it, or write it in hex") from None


def _plain_collection(value: Any, depth: int) -> list | dict:
    if depth > 2 * MAX_DEPTH:  # each record may be in a list
        raise values.BadValue(0, f"is nested more than {MAX_DEPTH} deep, the limit. Flatten it")
    if isinstance(value, Mapping):
        return {str(plain_value(k)): plain_value(item, depth + 1) for k, item in value.items()}
    if getattr(value, "ndim", 1) == 0:
        raise values.BadValue(0, "is an array with no dimensions. Pass its value")
    return [plain_value(item, depth + 1) for item in value]


def as_text(value: Any) -> Any:
    """A plain value as text; a list or a dict, with its values as text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= EXACT
    return str(int(value) if is_whole else value)
