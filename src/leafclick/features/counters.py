"""Counters for each entity, and the features read from them: counts, rates, ages and lifts.

A lift is log((clicks + 2) / (expected clicks + 2)), where both sums decay with a half-life, and a
row's expected clicks come from its context alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from leafclick.features.feature import Feature, Kind
from leafclick.jit import njit
from leafclick.schema import SECOND, Array, microseconds

# A counter's state. The decayed clicks and expected clicks of each half-life follow.
LAST_SEEN, IMPRESSIONS, CLICKS, FIRST_SEEN, LAST_CLICKED, DECAYED = range(6)
LIFT_PRIOR = 2.0
MEASURES: dict[str, Kind] = {"impressions": "count", "clicks": "count", "click rate": "rate"}


def declare(
    entity: Sequence[str], windows: Sequence[str], half_lives: Sequence[str], timed: bool
) -> list[Feature]:
    """One entity's features, in the order that `write_features` gives them."""

    def feature(what: str, kind: Kind, window: str | None = None) -> Feature:
        return Feature(f"{' & '.join(entity)}: {what}", "historical", kind, tuple(entity), window)

    def length(duration: str) -> str:
        return duration if timed else f"{microseconds(duration) // SECOND} rows"

    events = ["last seen", "first seen", "last clicked"] if half_lives else ["last seen"]
    return [
        *(
            feature(f"{measure} in {length(window)}" if window else measure, kind, window)
            for window in (None, *windows)
            for measure, kind in MEASURES.items()
        ),
        *(feature(f"{'seconds' if timed else 'rows'} since {event}", "count") for event in events),
        *(feature(f"lift, half-life {length(half_life)}", "number") for half_life in half_lives),
    ]


@njit(cache=True, nogil=True)
def count(
    states: Array,
    places: Array,
    times: Array,
    labels: Array,
    weights: Array,
    expected: Array,
    half_lives: Array,
    retention: float,
) -> None:
    """Write the state after each row, from the one before it. An entity that was idle for longer
    than `retention` starts again, whether or not its old state has been deleted yet."""
    for i in range(len(places)):
        time, clicks = times[i], weights[i] * labels[i]
        for at in places[i]:
            if at < 0:
                continue
            idle = time - states[at - 1, LAST_SEEN]
            is_new = not idle <= min(retention, 1e300)
            for w in range(states.shape[1]):
                states[at, w] = 0.0 if is_new else states[at - 1, w]
            if is_new:
                states[at, FIRST_SEEN], states[at, LAST_CLICKED] = time, np.nan
            states[at, LAST_SEEN] = time
            states[at, IMPRESSIONS] += weights[i]
            states[at, CLICKS] += clicks
            if clicks:
                states[at, LAST_CLICKED] = time
            for h, half_life in enumerate(half_lives):
                kept, w = np.exp2(-idle / half_life), DECAYED + 2 * h
                states[at, w] = kept * states[at, w] + clicks
                states[at, w + 1] = kept * states[at, w + 1] + weights[i] * expected[i]


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def write_features(
    out: Array,
    column: int,
    states: Array,
    now: Array,
    expiry: Array,
    prior: Array,
    smoothing: float,
    half_lives: Array,
) -> None:
    """`states` has each row's counters at the end of its windows, then at the start of each."""
    for i in range(len(states)):
        j = column
        for counters in states[i]:
            last = counters[0]
            known = last[LAST_SEEN] > -np.inf and last[LAST_SEEN] >= expiry[i]
            for w, start in enumerate(counters):
                impressions, clicks = known * last[IMPRESSIONS], known * last[CLICKS]
                if w and known and start[FIRST_SEEN] == last[FIRST_SEEN]:
                    impressions, clicks = impressions - start[IMPRESSIONS], clicks - start[CLICKS]
                out[i, j], out[i, j + 1] = impressions, clicks
                out[i, j + 2] = (clicks + smoothing * prior[i]) / (impressions + smoothing)
                j += 3
            for event in (LAST_SEEN, FIRST_SEEN, LAST_CLICKED):
                if event == LAST_SEEN or len(half_lives):
                    out[i, j] = (now[i] - last[event]) / SECOND if known else np.nan
                    j += 1
            for h, half_life in enumerate(half_lives):
                kept = np.exp2((last[LAST_SEEN] - now[i]) / half_life) if known else 0.0
                clicks, expected = kept * last[DECAYED + 2 * h], kept * last[DECAYED + 2 * h + 1]
                out[i, j] = math.log((clicks + LIFT_PRIOR) / (expected + LIFT_PRIOR)) if kept else 0
                j += 1
