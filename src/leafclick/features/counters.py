"""Counters for each entity, and the features read from them: counts, rates, ages and lifts.

A click rate is smoothed toward the whole log's (additive smoothing). A lift is the log of clicks
over expected clicks, log((clicks + 2) / (expected + 2)), where both sums decay exponentially.
"""

import math
from functools import cached_property

import numpy as np

from leafclick.features.component import Component, Outcomes, Viewpoints
from leafclick.features.feature import Feature, Kind
from leafclick.features.keyed import KeyedRows, key_fields
from leafclick.features.rounding import rounded
from leafclick.features.states import NO_TIME
from leafclick.features.store import Draft
from leafclick.jit import njit
from leafclick.schema import SECOND, Array, microseconds

# The columns of a state. From DECAYED on are the clicks and the expected clicks of each half-life.
LAST_SEEN, IMPRESSIONS, CLICKS, FIRST_SEEN, LAST_CLICKED, DECAYED = range(6)
LIFT_PRIOR = 2.0  # clicks
MEASURES: dict[str, Kind] = {"impressions": "count", "clicks": "count", "click rate": "rate"}


class Counters(Component):
    """Counts are running totals. Those of a window are the difference between two states."""

    name = "counters"
    independent_keys = True

    @property
    def state_width(self) -> int:
        return DECAYED + 2 * len(self.config.half_lives)

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for entity in self.schema.entities for feature in self._declare(entity)]

    @cached_property
    def look_back(self) -> Array:
        """To the end of the windows, and then to the start of each."""
        return np.array([0, *map(microseconds, self.config.windows)], np.float64)

    @property
    def look_back_width(self) -> int:
        return FIRST_SEEN + 1

    def keys(self, rows: KeyedRows) -> Array:
        return self.field_keys(rows, self._fields)

    def learn(self, draft: Draft, outcomes: Outcomes) -> None:
        count(draft, outcomes, self._half_lives, self.retention, self.config.rounded)

    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        smoothing = float(self.config.smoothing)
        _write_features(
            out,
            column,
            states,
            view.ends,
            view.now,
            view.click_rates,
            smoothing,
            self._half_lives,
            self.retention,
        )

    @cached_property
    def _fields(self) -> Array:
        fields = key_fields(self.schema)
        return np.array([fields.index(entity) for entity in self.schema.entities], np.int64)

    @cached_property
    def _half_lives(self) -> Array:
        return np.array(list(map(microseconds, self.config.half_lives)), np.float64)

    def _declare(self, entity: tuple[str, ...]) -> list[Feature]:
        timed, features = self.schema.timezone is not None, []

        def add(what: str, kind: Kind, window: str | None = None) -> None:
            name = f"{' & '.join(entity)}: {what}"
            features.append(Feature(name, "historical", kind, tuple(entity), window))

        def length(duration: str) -> str:
            return duration if timed else f"{microseconds(duration) // SECOND} rows"

        for window in (None, *self.config.windows):
            for measure, kind in MEASURES.items():
                add(f"{measure} in {length(window)}" if window else measure, kind, window)
        more_ages = ["first seen", "last clicked"] if self.config.half_lives else []
        for event in ["last seen", *more_ages]:
            add(f"{'seconds' if timed else 'rows'} since {event}", "count")
        for half_life in self.config.half_lives:
            add(f"lift, half-life {length(half_life)}", "number")
        return features


@njit(cache=True, nogil=True)
def count(
    draft: Draft, outcomes: Outcomes, half_lives: Array, retention: float, is_rounded: bool
) -> None:
    """Fill in a draft. A key that was idle for longer than `retention` starts again."""
    states = draft.table.states
    for row in range(len(draft.targets)):
        time, weight = outcomes.times[row], outcomes.weights[row]
        clicks, expected = weight * outcomes.labels[row], weight * outcomes.expected[row]
        for field in range(draft.targets.shape[1]):
            new = draft.targets[row, field]
            if new < 0:
                continue
            idle = time - states[new - 1, LAST_SEEN]
            starts_again = states[new - 1, LAST_SEEN] == NO_TIME or idle > retention
            for column in range(states.shape[1]):
                states[new, column] = 0.0 if starts_again else states[new - 1, column]
            if starts_again:
                states[new, FIRST_SEEN], states[new, LAST_CLICKED] = time, np.nan
            states[new, LAST_SEEN] = time
            states[new, IMPRESSIONS] += weight
            states[new, CLICKS] += clicks
            if clicks:
                states[new, LAST_CLICKED] = time
            for h in range(len(half_lives)):
                kept = 0.0 if starts_again else np.exp2(-idle / half_lives[h])
                for column, added in ((DECAYED + 2 * h, clicks), (DECAYED + 2 * h + 1, expected)):
                    old = states[new, column]
                    total = kept * old + added
                    states[new, column] = rounded(total, old) if is_rounded else total


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _write_features(
    out: Array,
    first_column: int,
    states: Array,
    ends: Array,
    now: Array,
    prior_rates: Array,
    smoothing: float,
    half_lives: Array,
    retention: float,
) -> None:
    for row in range(len(states)):
        column = first_column
        for entity in states[row]:
            last = entity[0]
            known = last[LAST_SEEN] != NO_TIME and last[LAST_SEEN] >= ends[row] - retention
            for window, start in enumerate(entity):  # window 0 is all time
                impressions, clicks = known * last[IMPRESSIONS], known * last[CLICKS]
                # If the key has started again since the window's start, all its counts are inside.
                if window and known and start[FIRST_SEEN] == last[FIRST_SEEN]:
                    impressions, clicks = impressions - start[IMPRESSIONS], clicks - start[CLICKS]
                rate = (clicks + smoothing * prior_rates[row]) / (impressions + smoothing)
                out[row, column], out[row, column + 1] = impressions, clicks
                out[row, column + 2] = rate
                column += 3
            for event in (LAST_SEEN, FIRST_SEEN, LAST_CLICKED):
                if event == LAST_SEEN or len(half_lives):
                    out[row, column] = (now[row] - last[event]) / SECOND if known else np.nan
                    column += 1
            for h, half_life in enumerate(half_lives):
                kept = np.exp2((last[LAST_SEEN] - now[row]) / half_life) if known else 0.0
                clicks, expected = kept * last[DECAYED + 2 * h], kept * last[DECAYED + 2 * h + 1]
                lift = (clicks + LIFT_PRIOR) / (expected + LIFT_PRIOR)
                out[row, column] = math.log(lift) if kept else 0.0
                column += 1
