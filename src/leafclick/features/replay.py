"""Labelled rows replayed through a featurizer, under a schedule of refreshes."""

import numpy as np

from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.features.refresh import Schedule
from leafclick.schema import Array
from leafclick.storage import chunks


class Replay:
    """Meets labelled rows in time order as a served model would: each row is featurized, and is
    learnt from at the first refresh after its label is known."""

    def __init__(self, featurizer: Featurizer, cutoffs: Schedule) -> None:
        self.featurizer = self._current = featurizer
        self._cutoffs = cutoffs
        self._waiting: KeyedRows | None = None

    def transform(self, rows: KeyedRows) -> Array:
        cutoffs = self._cutoffs(rows.times)
        self._waiting = self._waiting.followed_by(rows) if self._waiting else rows
        first = int(np.searchsorted(cutoffs, self.featurizer.history.as_of, "right"))
        unrefreshed = self.featurizer.as_served(rows[:first])
        if first == len(rows):
            return unrefreshed
        due = int(np.searchsorted(self._waiting.times, cutoffs[-1]))
        self._learn(self._waiting[:due], int(cutoffs[first]))
        self._waiting = self._waiting[due:]
        refreshed = self._current.advanced_to(int(cutoffs[-1]))
        matrix = refreshed.transform(rows[first:], cutoffs[first:])
        return np.concatenate([unrefreshed, matrix]) if first else matrix

    def finish(self) -> Featurizer:
        """The featurizer that knows every row."""
        if self._waiting:
            self._learn(self._waiting, None)
        self._waiting = None
        return self._current

    def _learn(self, rows: KeyedRows, earliest_cutoff: int | None) -> None:
        for part in chunks(len(rows)):
            self._current = self._current.including(rows[part], earliest_cutoff)
