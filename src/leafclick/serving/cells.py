"""A request's values as the text that a log would hold, under the log's names for its columns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io.batch import shown
from leafclick.logs.io.frames import as_text, plain_value
from leafclick.logs.io.layout import fold, match
from leafclick.logs.io.values import BadValue
from leafclick.schema import InputError

Cells = dict[str, str | None]
_KEY_SETS = 64  # how many different sets of keys are remembered


class CellWriter:
    """Requests may differ in their types and in the case of their keys, and a file's rows may not.

    >>> dataset = Dataset(files=["log"], label="click", columns={"Ad": "categorical"})
    >>> CellWriter(dataset).written([{"ad": 7, "click": 1}, {"Tags": [1, None]}])
    [{'Ad': '7'}, {'tags': '["1", null]'}]
    """

    def __init__(self, dataset: Dataset) -> None:
        names = [*dataset.columns, *dataset.inputs, *dataset.segments, *dataset.row_id]
        self._declared = {*(name.split(".")[0] for name in names), *names}
        outcomes = (dataset.label, dataset.weight, dataset.impressions, dataset.baseline)
        self._outcomes = {fold(name) for name in outcomes if name}
        self._decimal, self._names = dataset.read.decimal, lru_cache(_KEY_SETS)(self._find_names)

    def written(self, parts: Sequence[Mapping[str, Any]], keys: Iterable[str] = ()) -> list[Cells]:
        """The context and the items of one request, which may have had further `keys`."""
        names = self._names(frozenset(keys).union(*parts))
        return [
            {names[key]: self._text(key, value) for key, value in part.items() if key in names}
            for part in parts
        ]

    def _find_names(self, keys: frozenset[str]) -> dict[str, str]:
        """The column of each key. Of two spellings, the one that was scored counts. The label, the
        weights and the baseline are left for the join to write."""
        taken = self._outcomes | set(map(fold, self._declared))
        others = (key for key in keys if fold(key) not in taken)
        names = {key: fold(key).encode(errors="replace").decode() for key in others}
        for name in self._declared:
            if fold(name) not in self._outcomes and (key := match(name, list(keys))):
                names[key] = name
        return names

    def _text(self, key: str, value: Any) -> str | None:
        if type(value) is int or (type(value) is str and value.isascii()):
            return str(value)
        if type(value) is list and {int, str}.issuperset(map(type, value)):
            return json.dumps(value)  # much quicker than the general way, for a long list
        try:
            text = as_text(plain_value(value))
        except BadValue as bad:
            raise InputError(f"The value of {shown(key)} {bad.fault}.") from None
        if isinstance(text, list | dict):
            return json.dumps(text)
        return text.replace(".", self._decimal) if text and isinstance(value, float) else text


def field(row: Mapping[str, Any], name: str) -> Any:
    """A row's value in a column, or None. `device.os` may be a field of the record `device`."""
    if name in row:
        return row[name]
    if (key := match(name, list(row))) is not None:
        return row[key]
    parent, _, inner = name.rpartition(".")
    record = field(row, parent) if parent else None
    return field(record, inner) if isinstance(record, Mapping) else None
