"""Typed rows as plain arrays, with each category hashed to a key."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa

from leafclick.features.keys import GOLDEN, keys_of, number_as_key, salted
from leafclick.features.slates import slate_sizes
from leafclick.jit import njit
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, Schema, value_columns

LARGEST = float(np.finfo(np.float32).max)  # the feature matrix holds no larger number
NO_POSITION = -1  # in place of the position's column, in a log that has none
_NO_SIZES = np.empty(0)


def categorical_columns(schema: Schema) -> list[str]:
    return [name for name, role in schema.roles.items() if role == "categorical"]


def numeric_columns(schema: Schema) -> list[str]:
    return [name for name, role in schema.roles.items() if role in ("numeric", "count")]


def key_fields(schema: Schema) -> list[tuple[str, ...]]:
    """What has a key: each categorical column, then each pair of columns."""
    columns = [(name,) for name in categorical_columns(schema)]
    pairs = [entity for entity in schema.entities if len(entity) > 1]
    return columns + pairs


def list_fields(schema: Schema) -> list[tuple[str, ...]]:
    """What else has a key: for each entity with a list, `MOST_VALUES` fields, one for each value.
    They have no vocabulary, and they follow the `key_fields`."""
    fields: list[tuple[str, ...]] = []
    for entity in schema.list_entities:
        choices = [[name] if name in schema.roles else value_columns(name) for name in entity]
        fields += product(*choices)
    return fields


def position_column(schema: Schema) -> int:
    """Which of the numeric columns is the position."""
    return numeric_columns(schema).index(schema.position) if schema.position else NO_POSITION


@dataclass(frozen=True)
class KeyedRows:
    """What the features are made from. Every array has an entry for each row."""

    keys: Array  # (rows, key fields and then list fields)
    numbers: Array  # (rows, numeric columns), and the slate's size last if there are slates
    times: Array
    slates: Array  # the key of the row's slate; zero in a log without slates
    contexts: Array  # a key shared by rows at a like position in slates of a like size
    labels: Array  # zero in rows to score
    weights: Array

    @classmethod
    def of(cls, table: pa.Table, schema: Schema, top_position: float) -> Self:
        """The rows of a typed table. One with no position is taken to be at `top_position`."""
        keyed_fields, numeric = key_fields(schema) + list_fields(schema), numeric_columns(schema)
        keys = np.empty((len(table), len(keyed_fields)), np.uint64)
        for j, columns in enumerate(keyed_fields):
            keys[:, j] = keys_of([table[name] for name in columns])
        numbers = np.empty((len(table), len(numeric)))
        for j, name in enumerate(numeric):
            numbers[:, j] = table[name].to_numpy()
        times = table[TIME].to_numpy().copy()
        slates = keys_of([table[SLATE]]) if schema.slate else None
        rows = cls.unlabelled(keys, numbers, times, slates, position_column(schema), top_position)
        if LABEL in table.column_names:
            rows = replace(rows, labels=table[LABEL].to_numpy().astype(float))
        if WEIGHT in table.column_names:
            rows = replace(rows, weights=table[WEIGHT].to_numpy().astype(float))
        return rows

    @classmethod
    def unlabelled(
        cls,
        keys: Array,
        numbers: Array,
        times: Array,
        slates: Array | None,
        position: int,
        top_position: float,
    ) -> Self:
        """Rows to score, from the log's own columns. `position` is as `position_column` gives."""
        has_slates = slates is not None
        sizes = _NO_SIZES if slates is None else slate_sizes(slates)
        numbers, contexts, labels, weights = _completed(
            numbers, sizes, has_slates, position, float(top_position)
        )
        slates = np.zeros(len(times), np.uint64) if slates is None else slates
        return cls(keys, numbers, times, slates, contexts, labels, weights)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(**{name: array[rows] for name, array in self._arrays().items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = parts[0]._arrays()
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def _arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def fingerprints(self) -> Array:
        """A hash of each row's values, to tell a row that is sent again. The slate's size is one
        of the values, and the time is not."""
        numbers = np.nan_to_num(np.column_stack([self.numbers, self.labels]), nan=-LARGEST)
        # Salting makes equal values in different columns count differently.
        hashes = salted(np.column_stack([self.keys, self.slates, numbers.view(np.uint64)]))
        folded = hashes ^ (hashes >> np.uint64(32))  # a float's low bits are often all zero
        return number_as_key(folded).sum(axis=1)


@njit(cache=True, nogil=True)
def _completed(
    given: Array, sizes: Array, has_slates: bool, position: int, top_position: float
) -> tuple[Array, Array, Array, Array]:
    """The numbers, contexts, labels and weights of rows to score. Making all four here saves a
    request several calls to NumPy.

    A context is a band of slate sizes, four to each doubling, with a band of depths below the top
    position, two to each doubling. Saved models hold their keys, so they must never change.
    """
    rows, width = given.shape
    numbers, contexts = np.empty((rows, width + has_slates)), np.zeros(rows)
    for i in range(rows):
        for j in range(width):
            value = given[i, j]
            numbers[i, j] = np.sign(value) * LARGEST if abs(value) > LARGEST else value
        if has_slates:
            numbers[i, width] = sizes[i]
            size_band = np.rint(4 * np.log2(sizes[i]))
            contexts[i] += 1000 * size_band
        if position != NO_POSITION:
            if np.isnan(numbers[i, position]):
                numbers[i, position] = top_position
            depth = max(numbers[i, position] - top_position, 0)
            contexts[i] += np.rint(2 * np.log2(depth + 1))
    context_keys = (contexts.astype(np.uint64) + np.uint64(1)) * GOLDEN  # as `number_as_key`
    return numbers, context_keys, np.zeros(rows), np.ones(rows)
