"""Labelled rows replayed through a featurizer, under a schedule of refreshes."""

from collections.abc import Callable

import numpy as np

from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.features.refresh import Schedule, schedule
from leafclick.schema import Array, Refresh


def replaying(featurizer: Featurizer, refresh: Refresh) -> Callable[[KeyedRows], Array]:
    """A function that featurizes consecutive labelled rows, with updates this often."""
    if refresh == "never":  # no label is ever learnt, so no row need be kept
        return featurizer.as_served
    return Replay(featurizer, schedule(refresh, featurizer.history.lag)).transform


class Replay:
    """Meets labelled rows in time order as a served model would: each row is featurized, and is
    learnt from at the first refresh after its label is known."""

    def __init__(self, featurizer: Featurizer, cutoffs: Schedule) -> None:
        self._deployed = self._current = featurizer
        self._cutoffs = cutoffs
        self._waiting: list[KeyedRows] = []  # featurized, and not yet learnt

    def transform(self, rows: KeyedRows) -> Array:
        cutoffs = self._cutoffs(rows.times)
        if len(rows):
            self._waiting.append(rows)
        # Until its first refresh, the model serves from what it knew when it was deployed.
        first = int(np.searchsorted(cutoffs, self._deployed.history.as_of, "right"))
        unrefreshed = self._deployed.as_served(rows[:first])
        if first == len(rows):
            return unrefreshed
        self._learn(before=int(cutoffs[-1]), earliest_cutoff=int(cutoffs[first]))
        refreshed = self._current.advanced_to(int(cutoffs[-1]))
        matrix = refreshed.transform(rows[first:], cutoffs[first:])
        return np.concatenate([unrefreshed, matrix]) if first else matrix

    def finish(self) -> Featurizer:
        """The featurizer that knows every row."""
        if self._waiting:
            self._learn(before=int(self._waiting[-1].times[-1]) + 1, earliest_cutoff=None)
        return self._current

    def _learn(self, before: int, earliest_cutoff: int | None) -> None:
        due = []
        while self._waiting and self._waiting[0].times[0] < before:
            rows = self._waiting.pop(0)
            count = int(np.searchsorted(rows.times, before))
            due.append(rows[:count])
            if count < len(rows):
                self._waiting.insert(0, rows[count:])
        if due:
            rows = KeyedRows.joined(due)
            rows = rows[self._current.history.learning_order(rows)]
            self._current = self._current.including(rows, earliest_cutoff)
