"""A request's values as the text that a log would hold, under the log's names for its columns."""

import json
from collections.abc import Mapping
from typing import Any

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io.batch import shown
from leafclick.logs.io.frames import as_text, plain_value
from leafclick.logs.io.layout import fold, match
from leafclick.logs.io.values import BadValue
from leafclick.schema import InputError

Cells = dict[str, str | None]


class CellWriter:
    """Requests may differ in their types and in the case of their keys, and a file's rows may not.

    >>> dataset = Dataset(files=["log"], label="click", columns={"Ad": "categorical"})
    >>> CellWriter(dataset).written({"ad": 7, "Tags": [1, None], "click": 1})
    {'Ad': '7', 'tags': '["1", null]'}
    """

    def __init__(self, dataset: Dataset) -> None:
        names = [*dataset.columns, *dataset.inputs, *dataset.segments, *dataset.row_id]
        self._exact = {*(name.split(".")[0] for name in names), *names}
        self._names = {fold(name): name for name in self._exact}
        outcomes = (dataset.label, dataset.weight, dataset.impressions, dataset.baseline)
        self._outcomes = {fold(name) for name in outcomes if name}
        self._exact -= set(outcomes)
        self._decimal = dataset.read.decimal

    def written(self, row: Mapping[str, Any]) -> Cells:
        """Without the label, the weights and the baseline, which are for the join to write."""
        cells: Cells = {}
        for key, value in row.items():
            if key in self._exact:
                cells[key] = self._text(key, value)
            elif (folded := fold(key.encode(errors="replace").decode())) not in self._outcomes:
                cells.setdefault(self._names.get(folded, folded), self._text(key, value))
        return cells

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
