"""The fields of a column of records, whether Arrow structs or JSON text."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists, values

MAX_DEPTH = 10
MAX_FIELDS = 200  # a record with more is a map of data, and its keys are not proposed as columns
JSON_RECORDS = r'^(\[\s*)?\{\s*["}]'
_PLAIN = "a plain value"
AS_JSON = 'Export records as JSON, like {"os": "ios"}, or as Parquet'


class RecordColumn:
    """A list of records has a list for each field. A column of plain values has no keys."""

    def __init__(self, column: pa.Array) -> None:
        self._column = column
        self._typed = pa.types.is_nested(column.type) and not pa.types.is_map(column.type)

    @cached_property
    def keys(self) -> list[str]:
        if self._typed:
            return [field.name for field in _element_type(self._column.type)]
        cells = self._parsed[0]
        records = (item for cell in cells for item in _listed(cell))
        return list({key: None for record in records if isinstance(record, dict) for key in record})

    @property
    def open_ended(self) -> bool:
        """Whether a key that no row has is a missing value, as it is in JSON."""
        return not self._typed and self._parsed[0] != [_PLAIN]

    def field(self, key: str) -> pa.Array:
        if self._typed:
            return _typed_field(self._column, key)
        cells, rows = self._parsed
        texts = [_text(_get(cell, key)) for cell in cells]
        return pa.array(texts, pa.string()).take(rows)

    @cached_property
    def _parsed(self) -> tuple[list[Any], pa.Array]:
        """The distinct cells, and which of them each row has."""
        column = self._column
        if pa.types.is_map(column.type):
            cells = [dict(pairs or ()) for pairs in column.to_pylist()]
            return [{str(k): v for k, v in cell.items()} for cell in cells], pa.array(
                np.arange(len(cells))
            )
        if column.null_count == len(column):
            return [], pa.nulls(len(column), pa.int32())
        is_text = column.type in (pa.string(), pa.large_string())
        nests = rf"{lists.RECORD}|{JSON_RECORDS}|^\[(null|,|\s)*(\]$|\{{)|^null$"
        if not is_text or not pc.match_substring_regex(column, nests).true_count:
            return [_PLAIN], pa.nulls(len(column), pa.int32())
        distinct = column.dictionary_encode()
        cells = []
        for cell in distinct.dictionary.to_pylist():
            try:
                cells.append(json.loads(cell or "null", parse_int=str, parse_float=str))
            except (ValueError, RecursionError):
                cells.append(cell)
            if not all(isinstance(record, dict | None) for record in _listed(cells[-1])):
                fault = f"is not a JSON record, or is nested more than {MAX_DEPTH} deep. {AS_JSON}"
                raise values.BadValue(pc.index(column, cell).as_py(), fault)
        return cells, distinct.indices


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


def _element_type(kind: pa.DataType) -> Any:
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return kind if pa.types.is_struct(kind) else ()


def _typed_field(column: pa.Array, key: str) -> pa.Array:
    if not lists.is_list(column):
        return values.plain(pc.struct_field(column, [column.type.get_field_index(key)]))
    return lists.from_items(
        _typed_field(column.flatten(), key), lists.lengths(column), column.is_null()
    )


def _get(cell: Any, key: str) -> Any:
    if isinstance(cell, list):
        return [item.get(key) if isinstance(item, dict) else None for item in cell]
    return cell.get(key) if isinstance(cell, dict) else None


def _text(value: Any) -> str | None:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str)
    return None if value is None else str(value).encode(errors="backslashreplace").decode()
