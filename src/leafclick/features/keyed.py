"""Typed rows as plain arrays, with each category hashed to a key."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pyarrow as pa

from leafclick.features.keys import keys_of, number_as_key, salted
from leafclick.features.slates import slate_sizes
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, Schema

LARGEST = float(np.finfo(np.float32).max)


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
        """A row with no position is taken to be at `top_position`."""
        rows, groups, names = len(table), key_fields(schema), numeric_columns(schema)
        keys = np.empty((rows, len(groups)), np.uint64)
        for j, group in enumerate(groups):
            keys[:, j] = keys_of([table[name] for name in group])
        numbers = np.empty((rows, len(names) + bool(schema.slate)))
        for j, name in enumerate(names):
            numbers[:, j] = np.clip(table[name].to_numpy(), -LARGEST, LARGEST)
        slates, contexts = np.zeros(rows, np.uint64), np.zeros(rows)
        if schema.slate:
            slates = keys_of([table[SLATE]])
            numbers[:, -1] = slate_sizes(slates)
            contexts += 1000 * np.rint(4 * np.log2(numbers[:, -1]))
        if schema.position:
            position = numbers[:, names.index(schema.position)]
            position[np.isnan(position)] = top_position
            contexts += np.rint(2 * np.log2(np.maximum(position - top_position, 0) + 1))
        present = table.column_names
        labels = table[LABEL].to_numpy().astype(np.float64) if LABEL in present else np.zeros(rows)
        weights = table[WEIGHT].to_numpy().copy() if WEIGHT in present else np.ones(rows)
        times = table[TIME].to_numpy().copy()
        return cls(keys, numbers, times, slates, number_as_key(contexts), labels, weights)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def followed_by(self, later: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(later, f.name)) for f in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    def fingerprints(self) -> Array:
        """A hash of each row's values. The slate's size is one of them."""
        numbers = np.nan_to_num(np.column_stack([self.numbers, self.labels]), nan=-LARGEST)
        parts = salted(np.column_stack([self.keys, self.slates, numbers.view(np.uint64)]))
        return number_as_key(parts ^ parts >> np.uint64(32)).sum(axis=1)
