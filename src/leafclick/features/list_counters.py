"""Counters for the entities that have a list in them, such as a user and an article's tags.

Each value of the list has a key and a state of its own. A row's features are those of the sum of
its values' states, so an earlier impression that shares two tags with it counts twice.
"""

from functools import cached_property

import numpy as np

from leafclick.features.component import Viewpoints
from leafclick.features.counters import (
    CLICKS,
    DECAYED,
    FIRST_SEEN,
    IMPRESSIONS,
    LAST_CLICKED,
    LAST_SEEN,
    Counters,
)
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows, key_fields, list_fields
from leafclick.features.states import NO_TIME
from leafclick.jit import njit
from leafclick.schema import MOST_VALUES, Array


class ListCounters(Counters):
    name = "list_counters"
    independent_keys = False

    @cached_property
    def features(self) -> list[Feature]:
        entities = self.schema.list_entities
        return [feature for entity in entities for feature in self._declare(entity)]

    def keys(self, rows: KeyedRows) -> Array:
        return self.field_keys(rows, self._fields, self._entity_of_field)

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        summed = _summed(states, view.ends, self._half_lives, self.retention)
        super().write_features(out, column, summed, view)

    @cached_property
    def _fields(self) -> Array:
        return len(key_fields(self.schema)) + np.arange(len(list_fields(self.schema)))

    @cached_property
    def _entity_of_field(self) -> Array:
        return np.arange(len(self._fields)) // MOST_VALUES


@njit(cache=True, nogil=True)
def _summed(states: Array, ends: Array, half_lives: Array, retention: float) -> Array:
    """For each row and entity, the states that one key would have if it were all of its values."""
    rows, fields, moments, width = states.shape
    sums = np.zeros((rows, fields // MOST_VALUES, moments, width))
    sums[:, :, :, LAST_SEEN] = NO_TIME
    for row in range(rows):
        for field in range(fields):
            value, total = states[row, field], sums[row, field // MOST_VALUES]
            last_seen = value[0, LAST_SEEN]
            if last_seen == NO_TIME or last_seen < ends[row] - retention:
                continue
            _add(total[0], value[0], half_lives)
            for start in range(1, moments):  # the states at the starts of the windows
                total[start, FIRST_SEEN] = total[0, FIRST_SEEN]
                has_not_started_again = value[start, FIRST_SEEN] == value[0, FIRST_SEEN]
                if has_not_started_again:
                    total[start, IMPRESSIONS] += value[start, IMPRESSIONS]
                    total[start, CLICKS] += value[start, CLICKS]
    return sums


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _add(total: Array, state: Array, half_lives: Array) -> None:
    if total[LAST_SEEN] == NO_TIME:
        for column in range(len(state)):
            total[column] = state[column]
        return
    last_seen = max(total[LAST_SEEN], state[LAST_SEEN])
    for h in range(len(half_lives)):
        kept_of_total = np.exp2((total[LAST_SEEN] - last_seen) / half_lives[h])
        kept_of_state = np.exp2((state[LAST_SEEN] - last_seen) / half_lives[h])
        for column in range(DECAYED + 2 * h, DECAYED + 2 * h + 2):
            total[column] = kept_of_total * total[column] + kept_of_state * state[column]
    total[LAST_SEEN] = last_seen
    total[IMPRESSIONS] += state[IMPRESSIONS]
    total[CLICKS] += state[CLICKS]
    total[FIRST_SEEN] = min(total[FIRST_SEEN], state[FIRST_SEEN])
    total[LAST_CLICKED] = np.fmax(total[LAST_CLICKED], state[LAST_CLICKED])
