"""The steps from rows to scores, and their warnings. `Model` adds the public calls and updates."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.features.replay import replaying
from leafclick.logs.datasets.known import KnownCategories, check_categories, known_categories
from leafclick.logs.datasets.rows import typed_frame
from leafclick.logs.datasets.sides.missing import MissingKeys
from leafclick.model.explanation import Explainer
from leafclick.model.saved import ModelParts
from leafclick.model.updates.tally import as_datetime
from leafclick.schema import HOUR, TIME, Array, Refresh, microseconds

STALE_AFTER = 12  # missed refreshes, each taken to be at least an hour


@dataclass(frozen=True)
class Scoring(ModelParts):
    @property
    def refresh(self) -> str:
        return self.featurizer.history.config.refresh

    @property
    def background_ctr(self) -> float:
        return self.profile.click_rate if self.profile else self.featurizer.history.click_rate

    @cached_property
    def missing_keys(self) -> MissingKeys:
        """Counts the rows to score whose key a side table lacks."""
        return MissingKeys(self.dataset)

    def keyed(self, frame: Any) -> KeyedRows:
        """Raw rows to score, by the fast path if it takes them."""
        rows = self._fast_path.keyed(frame, self.featurizer.history.as_of, self.missing_keys)
        if rows is None:
            rows = self._keyed(
                typed_frame(frame, self.dataset, self.side_tables, self.missing_keys)
            )
        return rows

    def predict_typed(self, table: pa.Table) -> Array:
        return self.predictor.probabilities(self.matrix(self._keyed(table)))

    def explain_typed(self, table: pa.Table) -> Iterator[Array]:
        rows = self._keyed(table)
        return self.explainer.as_served(rows, self.matrix(rows))

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self, self.background_ctr)

    def replay(
        self, tables: Iterable[pa.Table], refresh: Refresh | None = None
    ) -> Iterator[tuple[pa.Table, Array]]:
        """Score typed, labelled tables in time order as serving would, learning at each refresh."""
        transform = replaying(self.featurizer, refresh or self.refresh)
        for table in tables:
            yield table, self.predictor.probabilities(transform(self._labelled(table)))

    def _checked(self, table: pa.Table) -> pa.Table:
        check_categories(table, self._known)
        return table

    def _labelled(self, table: pa.Table) -> KeyedRows:
        """With no timestamps, the rows are counted from 0 and follow those that are known."""
        rows = self.featurizer.keyed(self._checked(table))
        start = 0 if self.dataset.time else self.featurizer.history.as_of
        return replace(rows, times=rows.times + start)

    @cached_property
    def _known(self) -> dict[str, KnownCategories]:
        single = [v for v in self.featurizer.vocabularies if len(v.columns) == 1]
        vocabularies = {v.columns[0]: v.values[0] for v in single}
        return known_categories(self.dataset, self.side_tables, vocabularies)

    @cached_property
    def _fast_path(self) -> FastPath:
        return FastPath(self.dataset, self.side_tables, self.featurizer.top_position, self._known)

    def _keyed(self, table: pa.Table) -> KeyedRows:
        check_categories(table, self._known)
        if not self.dataset.time:
            table = table.append_column(TIME, pa.repeat(self.featurizer.history.as_of, len(table)))
        return self.featurizer.keyed(table)

    def matrix(self, rows: KeyedRows) -> Array:
        """The features of rows to score, with the warnings that they deserve."""
        history = self.featurizer.history
        if history.features and len(rows) and rows.times[rows.times.argmin()] < history.as_of:
            warnings.warn(
                f"Some rows are older than the model's counters ({as_datetime(history.as_of)}), "
                "which have seen their labels. Their scores will look better than they are.",
                stacklevel=4,
            )
        if len(rows) and rows.times[-1] > self._stale_from:
            self._warn_of_staleness(int(rows.times[-1]))
        matrix = self.featurizer.as_served(rows)
        for name in self.featurizer.unfamiliar_columns(rows, matrix):
            warnings.warn(
                f"Nearly all values of {name!r} are new to the model, though it knew that column "
                "well. Check that they are written as they were in the log.",
                stacklevel=4,
            )
        return matrix

    @cached_property
    def _stale_from(self) -> float:
        if self.refresh == "never" or not self.featurizer.history.features:
            return np.inf
        return self.featurizer.history.as_of + STALE_AFTER * max(microseconds(self.refresh), HOUR)

    def _warn_of_staleness(self, time: int) -> None:
        vars(self)["_stale_from"] = np.inf  # once is enough
        as_of = self.featurizer.history.as_of
        hours = (time - as_of) / HOUR
        warnings.warn(
            f"The model is stale: it knows the log up to {as_datetime(as_of)}, {hours:,.0f} hours "
            f"before these rows, and was trained for a refresh of {self.refresh}. Update it, or "
            "load its latest version.",
            stacklevel=5,
        )
