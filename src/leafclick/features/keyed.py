"""Typed rows as plain arrays, with each category hashed to a key."""

from dataclasses import dataclass, fields, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from leafclick.features.keys import keys_of, keys_of_texts, number_as_key, salted
from leafclick.features.slates import earliest_times, slate_sizes
from leafclick.jit import njit
from leafclick.logs.datasets.records import Layout, Records
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, Schema

LARGEST = float(np.finfo(np.float32).max)
_NO_SLATES = np.empty(0)
_PLACES: WeakKeyDictionary[Layout, tuple[Array, Array, int]] = WeakKeyDictionary()


def key_fields(schema: Schema) -> list[tuple[str, ...]]:
    """What has a key: each categorical column, then each pair of columns."""
    columns = [(name,) for name, role in schema.roles.items() if role == "categorical"]
    return [*columns, *(entity for entity in schema.entities if len(entity) > 1)]


def numeric_columns(schema: Schema) -> list[str]:
    return [name for name, role in schema.roles.items() if role != "categorical"]


@dataclass(frozen=True)
class KeyedRows:
    keys: Array  # (rows, key fields)
    numbers: Array  # (rows, numeric columns), and the slate's size last if there are slates
    times: Array
    slates: Array  # keys; zero in a log without slates
    contexts: Array  # a key for the slate's size and the position
    labels: Array  # zero in rows to score
    weights: Array

    @classmethod
    def of(cls, table: pa.Table, schema: Schema, top_position: float) -> Self:
        rows, groups, names = len(table), key_fields(schema), numeric_columns(schema)
        keys = np.empty((rows, len(groups)), np.uint64)
        for j, group in enumerate(groups):
            keys[:, j] = keys_of([table[name] for name in group])
        numbers = np.empty((rows, len(names)))
        for j, name in enumerate(names):
            numbers[:, j] = table[name].to_numpy()
        slates = keys_of([table[SLATE]]) if schema.slate else None
        position = names.index(schema.position) if schema.position else -1
        keyed = cls._of(
            keys, numbers, table[TIME].to_numpy().copy(), slates, position, top_position
        )
        given = {"labels": LABEL, "weights": WEIGHT}
        present = {key: name for key, name in given.items() if name in table.column_names}
        return replace(keyed, **{k: table[n].to_numpy().astype(float) for k, n in present.items()})

    @classmethod
    def of_records(cls, records: Records, schema: Schema, top_position: float, now: int) -> Self:
        """`now` is the time of rows that have none."""
        layout, rows = records.layout, len(records.numbers)
        groups, order, position = _PLACES.get(layout) or _PLACES.setdefault(layout, _places(layout))
        keys = keys_of_texts(records.texts, rows, len(layout.texts.names), groups)
        times, slates = np.array(records.times or [now] * rows), None
        if schema.slate:
            keys, slates = np.ascontiguousarray(keys[:, :-1]), keys[:, -1].copy()
            times = earliest_times(slates, times)
        return cls._of(keys, records.numbers.take(order, 1), times, slates, position, top_position)

    @classmethod
    def _of(
        cls,
        keys: Array,
        numbers: Array,
        times: Array,
        slates: Array | None,
        position: int,
        top_position: float,
    ) -> Self:
        sizes = _NO_SLATES if slates is None else slate_sizes(slates)
        numbers, contexts, labels, weights = _completed(
            numbers, sizes, slates is not None, position, float(top_position)
        )
        slates = np.zeros(len(times), np.uint64) if slates is None else slates
        return cls(keys, numbers, times, slates, number_as_key(contexts), labels, weights)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def at_times(self, times: Array) -> Self:
        rest = self.slates, self.contexts, self.labels, self.weights
        return type(self)(self.keys, self.numbers, times, *rest)

    def followed_by(self, later: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(later, f.name)) for f in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    def fingerprints(self) -> Array:
        """A hash of each row's values. The slate's size is one of them."""
        numbers = np.nan_to_num(np.column_stack([self.numbers, self.labels]), nan=-LARGEST)
        parts = salted(np.column_stack([self.keys, self.slates, numbers.view(np.uint64)]))
        return number_as_key(parts ^ parts >> np.uint64(32)).sum(axis=1)


def _places(layout: Layout) -> tuple[Array, Array, int]:
    """Among a record's texts, each key field and the slate; among its numbers, each numeric
    column; and among those, the position."""
    schema, texts = layout.dataset.meaning, layout.texts.names
    groups = key_fields(schema) + [(SLATE,)] * bool(schema.slate)
    places = [[*map(texts.index, group), -1][:2] for group in groups]
    names = numeric_columns(schema)
    order = np.array(list(map(layout.numbers.names.index, names)), np.int64)
    position = names.index(schema.position) if schema.position else -1
    return np.array(places, np.int64).reshape(-1, 2), order, position


@njit(cache=True, nogil=True)
def _completed(
    given: Array, sizes: Array, has_slates: bool, position: int, top_position: float
) -> tuple[Array, Array, Array, Array]:
    """The numbers, contexts, labels and weights. A row with no position is at `top_position`."""
    rows, width = given.shape
    numbers, contexts = np.empty((rows, width + has_slates)), np.zeros(rows)
    for i in range(rows):
        for j in range(width):
            value = given[i, j]
            numbers[i, j] = np.sign(value) * LARGEST if abs(value) > LARGEST else value
        if has_slates:
            numbers[i, width] = sizes[i]
            contexts[i] += 1000 * np.rint(4 * np.log2(sizes[i]))
        if position >= 0:
            if np.isnan(numbers[i, position]):
                numbers[i, position] = top_position
            contexts[i] += np.rint(2 * np.log2(max(numbers[i, position] - top_position, 0) + 1))
    return numbers, contexts, np.zeros(rows), np.ones(rows)
