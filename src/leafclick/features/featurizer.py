"""Typed rows in, one float32 matrix out: category codes, numeric features, history, slates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.compute import parallel_map
from leafclick.features import effects, slates
from leafclick.features.feature import Feature, Kind
from leafclick.features.history import History
from leafclick.features.keyed import KeyedRows, numeric_columns
from leafclick.features.vocabulary import RARE, CodeIndex, Vocabulary
from leafclick.schema import SECOND, Array, Schema
from leafclick.storage import chunks

LOOKUP_ROWS = 2048  # rows whose states are looked up at once, and so stay in the cache
FEW_ROWS = 128  # up to this, a cache of hours is quicker than a call to Arrow
FEWEST_TO_JUDGE = 20  # rows
MOST_COMPARED = 8  # numeric columns that get a standing in the slate


@dataclass(frozen=True)
class Featurizer:
    vocabularies: Sequence[Vocabulary]
    history: History
    top_position: float = 0.0  # the lowest in the training rows

    @property
    def schema(self) -> Schema:
        return self.history.schema

    @cached_property
    def features(self) -> list[Feature]:
        features = [*self._context, *self.history.features]
        return features + slates.declare([features[j] for j in self._compared])

    @cached_property
    def codes(self) -> CodeIndex:
        return CodeIndex.of(self.vocabularies)

    def keyed(self, table: pa.Table) -> KeyedRows:
        return KeyedRows.of(table, self.schema, self.top_position)

    def including(self, rows: KeyedRows, earliest_cutoff: int | None = None) -> Self:
        return self.with_history(self.history.including(rows, earliest_cutoff))

    def advanced_to(self, time: int) -> Self:
        return self.with_history(replace(self.history, as_of=time))

    def with_history(self, history: History) -> Self:
        changed = replace(self, history=history)
        vars(changed)["codes"] = self.codes  # which would be slow to build again
        return changed

    def transform(self, rows: KeyedRows, cutoffs: Array, now: Array | None = None) -> Array:
        """The (rows, features) matrix, with each row's history from before its cutoff.

        Ages run until the rows' own times, or until `now`.
        """
        times = rows.times if now is None else now
        out = np.empty((len(rows), len(self.features)), np.float32)
        start = len(self._context)
        stop = start + len(self.history.features)

        def write(block: Array, rows: KeyedRows, times: Array, cutoffs: Array) -> None:
            self._write_context(block, rows)
            self.history.write_features(block, start, rows, times, cutoffs)

        if len(rows) <= LOOKUP_ROWS:
            write(out, rows, times, cutoffs)
        else:
            parts = chunks(len(rows), LOOKUP_ROWS)
            parallel_map(
                lambda part: write(out[part], rows[part], times[part], cutoffs[part]), parts
            )
        if self._compared:
            slates.write_standing(out, stop, rows.slates, *self._standing)
        return out

    def as_served(self, rows: KeyedRows) -> Array:
        """The matrix of rows that come after everything counted so far."""
        times, cutoffs = self.history.served(rows.times)
        return self.transform(rows, cutoffs, times)

    def assemble(self, rows: KeyedRows, historical: Sequence[Array]) -> Array:
        """The matrix of rows whose historical features are given, as groups of columns."""
        out, column = np.empty((len(rows), len(self.features)), np.float32), len(self._context)
        self._write_context(out, rows)
        for columns in historical:
            out[:, column : column + columns.shape[1]] = columns
            column += columns.shape[1]
        if self._compared:
            slates.write_standing(out, column, rows.slates, *self._standing)
        return out

    def unfamiliar_columns(self, rows: KeyedRows, matrix: Array) -> list[str]:
        """The columns whose categories were mostly known on validation rows, and here are not."""
        if len(rows) < FEWEST_TO_JUDGE:
            return []
        rare = ((matrix[:, : len(self.vocabularies)] == RARE).sum(axis=0) / len(rows)).tolist()
        return [
            vocabulary.columns[0]
            for j, vocabulary in enumerate(self.vocabularies)
            if len(vocabulary.columns) == 1
            and min(vocabulary.coverage, rare[j]) > 0.9
            and np.ptp(rows.keys[:, j])  # one new user's slate is no sign of a fault
        ]

    def _write_context(self, out: Array, rows: KeyedRows) -> None:
        self.codes.write_codes(out, rows.keys)
        stop = len(self.vocabularies) + rows.numbers.shape[1]
        out[:, len(self.vocabularies) : stop] = rows.numbers
        if self.schema.timezone:
            out[:, stop] = _hours(rows.times, self.schema.timezone)

    @cached_property
    def _context(self) -> list[Feature]:
        features = [self._declare(vocabulary) for vocabulary in self.vocabularies]
        for name in numeric_columns(self.schema):
            kind: Kind = "count" if self.schema.roles[name] == "count" else "number"
            columns, is_score = self.schema.sources.get(name, (name,)), name in self.schema.scored
            features.append(Feature(name, "contextual", kind, columns, rising=is_score))
        if self.schema.slate:
            features.append(slates.SIZE)
        if self.schema.timezone:
            features.append(Feature("hour of day", "contextual", "category", width=24))
        return features

    def _declare(self, vocabulary: Vocabulary) -> Feature:
        columns, schema = tuple(vocabulary.columns), self.schema
        is_id = columns in (*schema.entities, (schema.user,), (schema.item,))
        kind: Kind = "cross" if len(columns) > 1 else "id" if is_id else "category"
        return Feature(" & ".join(columns), "contextual", kind, columns, width=vocabulary.width)

    @cached_property
    def _standing(self) -> tuple[Array, Array]:
        is_count = [self.features[j].kind == "count" for j in self._compared]
        return np.array(self._compared), np.array(is_count)

    @cached_property
    def _compared(self) -> list[int]:
        """The features that get a standing in the slate: ages, scores, numeric columns, and the
        item's recent history. The position is not one: it is unknown when a slate is ranked."""
        if not self.schema.slate:
            return []
        numeric = [name for name in numeric_columns(self.schema) if name != self.schema.position]
        always = (*self.schema.ages, *self.schema.scored)
        numeric = [name for name in numeric if name not in always]
        first_window = self.history.config.windows[:1]

        def is_compared(f: Feature) -> bool:
            if f.group == "contextual":
                return f.name in (*always, *numeric[:MOST_COMPARED])
            recent = f.kind == "number" or f.window in first_window or f.name.endswith("first seen")
            return f.name == effects.SUM or (recent and f.columns == (self.schema.item,))

        features = [*self._context, *self.history.features]
        return [j for j, feature in enumerate(features) if is_compared(feature)]


def _hours(times: Array, zone: str) -> Array | list[int]:
    if len(times) <= FEW_ROWS:
        return [_hour(time // (60 * SECOND), zone) for time in times.tolist()]
    return pc.hour(pa.array(times, pa.timestamp("us", zone))).to_numpy()


@lru_cache(maxsize=4096)
def _hour(minute: int, zone: str) -> int:
    """Built from a buffer, since `pa.array` imports pandas if it can."""
    buffers = [None, pa.py_buffer(np.array([minute * 60]))]
    return pc.hour(pa.Array.from_buffers(pa.timestamp("s", zone), 1, buffers))[0].as_py()
