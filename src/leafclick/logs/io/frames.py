"""Rows in memory as a batch: a pandas frame, a list of dicts or an Arrow table."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import check_names, match
from leafclick.schema import InputError

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame | pa.Table | Sequence[Mapping[str, Any]]"
_SOURCE = "The frame"
_LISTS = (list, tuple, np.ndarray)


def frame_batch(rows: Frame, wanted: Collection[str], as_lists: bool = False) -> Batch:
    """The rows, with only the `wanted` columns converted. With `as_lists`, cells may be lists."""
    if isinstance(rows, pa.Table | pa.RecordBatch):
        check_names(_SOURCE, rows.column_names)
        return Batch(values.without_views(pa.table(rows)), _SOURCE)
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        keys = list(rows.columns)
    elif isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        keys = (
            list({key: None for row in rows for key in row})
            if rows
            else list(dict.fromkeys(wanted))
        )
    else:
        raise InputError(
            f"Pass the rows as a DataFrame, a list of dicts or an Arrow table, "
            f"not as {type(rows).__name__}."
        )
    names = check_names(_SOURCE, [str(key) for key in keys])
    parents = {
        name[:at] for name in wanted if "." in name for at in range(len(name)) if name[at] == "."
    }
    used, records = ({match(name, names) for name in some} for some in (wanted, parents))
    columns = {}
    for name, key in zip(names, keys, strict=True):
        if name in used or name in records:
            columns[name] = _column(rows, key, as_lists, as_json=name not in used)
        else:
            columns[name] = pa.nulls(len(rows))
    return Batch(pa.table(columns), _SOURCE)


def _column(rows: Any, key: object, as_lists: bool, as_json: bool) -> pa.Array:
    if isinstance(rows, list | tuple):
        objects = [row.get(key) for row in rows]
    elif (column := rows[key]).dtype == object:
        objects = column.tolist()
    else:
        return pa.array(column, from_pandas=True)
    if as_json:
        objects = [
            json.dumps(_plain(v)) if isinstance(v, (Mapping, *_LISTS)) else v for v in objects
        ]
    return _from_objects(objects, as_lists)


def _plain(value: object) -> object:
    """A record, or a list of them, with its values as text."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, _LISTS):
        return [_plain(item) for item in value]
    return None if _is_missing(value) else str(value)


def _from_objects(objects: list[Any], as_lists: bool) -> pa.Array:
    """Python objects go through text, unless all are numbers: Arrow refuses a mixture of types."""
    objects = [None if _is_missing(value) else value for value in objects]
    objects = [v.item() if isinstance(v, np.float64 | np.integer) else v for v in objects]
    kinds = set(map(type, objects)) - {type(None)}
    if kinds in ({float}, {float, int}):
        return pa.array([None if value is None else float(value) for value in objects])
    if as_lists and any(issubclass(kind, _LISTS) for kind in kinds):
        cells = [[] if v is None else v if isinstance(v, _LISTS) else [v] for v in objects]
        items = _from_objects([item for cell in cells for item in cell], as_lists=False)
        sizes = np.fromiter(map(len, cells), int)
        return lists.from_items(items, sizes, pa.array([v is None for v in objects]))
    texts = [v if v is None or isinstance(v, bytes) else str(v) for v in objects]
    return pa.array(texts, pa.string())


def _is_missing(value: object) -> bool:
    """None, and whatever is not equal to itself: NaN, NaT and pandas' NA."""
    if isinstance(value, (str, *_LISTS)):
        return False
    equal = value == value
    return value is None or not (equal is True or equal is np.True_)
