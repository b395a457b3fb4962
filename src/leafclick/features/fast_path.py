"""A small request as keyed rows, without the fixed costs of Arrow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leafclick.features.derived import DerivedNumbers
from leafclick.features.keyed import KeyedRows, key_fields, list_fields, position_column
from leafclick.features.keys import keys_of_texts
from leafclick.features.slates import earliest_times
from leafclick.jit import njit
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.known import KnownCategories
from leafclick.logs.datasets.sides.missing import MissingKeys
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.requests.reader import RequestReader
from leafclick.schema import HOUR, SLATE, TEXT_ROLES, Array


class FastPath:
    """Safe to call from several threads."""

    def __init__(
        self,
        dataset: Dataset,
        side_tables: Sequence[SideStore],
        top_position: float,
        known: Mapping[str, KnownCategories] | None = None,
    ) -> None:
        self._arguments = dataset, side_tables, top_position, known
        self._reader, schema = RequestReader(dataset, side_tables, known or {}), dataset.meaning
        self._position, self._top_position = position_column(schema), top_position
        self._has_slates = bool(schema.slate)
        self._derived = DerivedNumbers(dataset)
        texts = [name for name, role in schema.roles.items() if role in TEXT_ROLES]
        fields = key_fields(schema) + list_fields(schema)
        if self._has_slates:
            texts, fields = [*texts, SLATE], [*fields, (SLATE,)]
        self._text_count = len(texts)
        self._fields = np.full((len(fields), 2), -1)  # as `keys_of_texts` takes them
        for f, columns in enumerate(fields):
            self._fields[f, : len(columns)] = [texts.index(name) for name in columns]
        self._is_text = np.array([name in texts for name in self._reader.features])

    def __reduce__(self) -> tuple[type, tuple]:
        return FastPath, self._arguments  # a model can be copied or sent to another process

    def keyed(self, request: Any, now: int, missing: MissingKeys | None = None) -> KeyedRows | None:
        """None if the request needs the general path. `now` is the time of rows that have none."""
        if (packed := self._reader.read(request)) is None:
            return None
        data = np.frombuffer(packed.data, np.uint8)  # numba is slow to accept bytes
        texts, numbers = _unpack(data, packed.rows, packed.order, self._is_text)
        keys = keys_of_texts(texts, packed.rows, self._text_count, self._fields)
        times, slates = np.array(packed.times or [now] * packed.rows), None
        numbers = self._derived.complete(numbers, keys, times, packed.lists)
        if self._has_slates:
            keys, slates = np.ascontiguousarray(keys[:, :-1]), keys[:, -1].copy()
            earliest = earliest_times(slates, times)
            if earliest is not times and (times - earliest).max() > HOUR:
                return None  # for the general path to warn of
            times = earliest
        if missing and packed.missing:
            missing.add(packed.rows, packed.missing)
            missing.warn()
        position, top_position = self._position, self._top_position
        return KeyedRows.unlabelled(keys, numbers, times, slates, position, top_position)


@njit(cache=True, nogil=True)
def _unpack(data: Array, rows: int, order: Array, is_text: Array) -> tuple[Array, Array]:
    """Part packed rows into their texts and their numbers, each in the order of the features."""
    texts, written, read = np.empty(len(data), np.uint8), 0, 0
    starts, stops = np.empty_like(order), np.empty_like(order)
    numbers = np.empty((rows, len(is_text) - is_text.sum()))
    number_bytes, filled = numbers.reshape(-1).view(np.uint8), 0
    for _ in range(rows):
        for feature in order:
            starts[feature] = read
            if is_text[feature]:
                while data[read] != 255:
                    read += 1
            read += 1 if is_text[feature] else 8
            stops[feature] = read
        for feature in range(len(order)):
            for at in range(starts[feature], stops[feature]):
                if is_text[feature]:
                    texts[written] = data[at]
                    written += 1
                else:
                    number_bytes[filled] = data[at]
                    filled += 1
    return texts[:written], numbers
