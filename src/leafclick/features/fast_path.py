"""A small request as keyed rows, without the fixed costs of Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.features.keyed import KeyedRows, key_fields, numeric_columns, position_column
from leafclick.features.keys import keys_of_texts
from leafclick.features.slates import earliest_times
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.records import RecordReader
from leafclick.schema import SLATE


class FastPath:
    """Safe to call from several threads."""

    def __init__(
        self, dataset: Dataset, side_tables: Sequence[pa.Table], top_position: float
    ) -> None:
        self._reader = RecordReader(dataset, side_tables)
        self._schema, self._top_position = dataset.meaning, top_position
        self._fields = key_fields(self._schema) + [(SLATE,)] * bool(dataset.slate)

    def keyed(self, request: Any, now: int) -> KeyedRows | None:
        """None if the request needs the general path. `now` is the time of rows that have none."""
        if (records := self._reader.read(request)) is None:
            return None
        schema, rows = self._schema, len(records.numbers)
        texts, numbers = records.layout.texts.names, records.layout.numbers.names
        fields = np.array([[*map(texts.index, field), -1][:2] for field in self._fields], np.int64)
        keys = keys_of_texts(records.texts, rows, len(texts), fields.reshape(-1, 2))
        times, slates = np.array(records.times or [now] * rows), None
        if schema.slate:
            keys, slates = np.ascontiguousarray(keys[:, :-1]), keys[:, -1].copy()
            times = earliest_times(slates, times)
        order = np.array([numbers.index(name) for name in numeric_columns(schema)], np.int64)
        ordered, position = records.numbers.take(order, 1), position_column(schema)
        return KeyedRows.unlabelled(keys, ordered, times, slates, position, self._top_position)
