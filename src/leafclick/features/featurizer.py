"""Typed rows in, one float32 matrix out: categories as codes, then quantities, then history."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveFloat, PositiveInt

from leafclick.features.feature import Feature, Kind
from leafclick.features.history import History
from leafclick.features.ledger import Ledger
from leafclick.features.vocabulary import Vocabulary, count_vocabularies
from leafclick.schema import TIME, Array, Duration, Frozen, Schema
from leafclick.storage import read_arrays, read_json, write_json

LARGEST = np.finfo(np.float32).max


class FeatureConfig(Frozen, frozen=True):
    windows: tuple[Duration, ...]
    smoothing: PositiveFloat
    min_count: PositiveInt
    max_vocabulary: int = Field(ge=1, le=10_000_000)  # float32 holds such codes exactly
    counters: Literal["test_start", "log_end"]


@dataclass(frozen=True)
class Featurizer:
    vocabularies: Sequence[Vocabulary]
    history: History

    @classmethod
    def fit(
        cls, log: Path, training_rows: int, schema: Schema, settings: FeatureConfig
    ) -> "Featurizer":
        """Learn vocabularies from the training rows. History starts empty."""
        groups = [(name,) for name, role in schema.roles.items() if role == "categorical"]
        pairs = [entity for entity in schema.entities if len(entity) > 1]
        vocabularies = count_vocabularies(
            log, training_rows, [*groups, *pairs], settings.min_count, settings.max_vocabulary
        )
        return cls(vocabularies, History.empty(schema, settings.windows, settings.smoothing))

    @property
    def schema(self) -> Schema:
        return self.history.schema

    @cached_property
    def features(self) -> list[Feature]:
        features = [self._declare(vocabulary) for vocabulary in self.vocabularies]
        for name in self._quantities:
            kind: Kind = "count" if self.schema.roles[name] == "count" else "number"
            features.append(Feature(name, "contextual", kind, (name,)))
        if self.schema.timezone:
            features.append(Feature("hour of day", "contextual", "category", width=24))
        return features + self.history.features()

    def _declare(self, vocabulary: Vocabulary) -> Feature:
        columns = tuple(vocabulary.columns)
        is_id = columns in self.schema.entities or columns[0] in (
            self.schema.user,
            self.schema.item,
        )
        kind: Kind = "cross" if len(columns) > 1 else "id" if is_id else "category"
        return Feature(" & ".join(columns), "contextual", kind, columns, width=vocabulary.width)

    @property
    def _quantities(self) -> list[str]:
        return [name for name, role in self.schema.roles.items() if role != "categorical"]

    def including(self, table: pa.Table) -> "Featurizer":
        """Count labelled rows. They can then be transformed: a row sees only earlier ones."""
        return replace(self, history=self.history.including(table))

    def advanced_to(self, time: int) -> "Featurizer":
        return replace(self, history=self.history.advanced_to(time))

    def transform(self, table: pa.Table, history_times: Array | None = None) -> Array:
        """A (rows, features) matrix. History is as of each row's time, or of `history_times`."""
        context = [vocabulary.encode(table) for vocabulary in self.vocabularies]
        context += [np.clip(table[name].to_numpy(), -LARGEST, LARGEST) for name in self._quantities]
        if self.schema.timezone:
            local = table[TIME].cast(pa.timestamp("us", self.schema.timezone))
            context.append(pc.hour(local).to_numpy())
        out = np.empty((len(self.features), len(table)), np.float32)
        out[: len(context)] = context
        times = table[TIME].to_numpy() if history_times is None else history_times
        self.history.fill(out[len(context) :], table, times)
        return out.T

    def save(self, folder: Path) -> None:
        history = self.history
        settings = {
            "schema": history.schema.model_dump(mode="json"),
            "windows": list(history.windows),
            "smoothing": history.smoothing,
            "as_of": history.as_of,
        }
        write_json(folder / "history.json", settings)
        write_json(folder / "vocabularies.json", [asdict(v) for v in self.vocabularies])
        for k, ledger in enumerate(history.ledgers):
            np.savez(folder / f"counters{k}.npz", **vars(ledger))

    @classmethod
    def load(cls, folder: Path) -> "Featurizer":
        settings = read_json(folder / "history.json")
        schema = Schema(**settings.pop("schema"))
        ledgers = [
            Ledger(**read_arrays(folder / f"counters{k}.npz"))
            for k in range(len(schema.entities) + 1)
        ]
        vocabularies = [Vocabulary(**v) for v in read_json(folder / "vocabularies.json")]
        return cls(vocabularies, History(schema, ledgers=ledgers, **settings))
