"""The guard's tests for a broken click feed (He et al., section 4), and their use on an update.

Each test is a Poisson likelihood ratio: it weighs a faulty multiple of the expected clicks against
the worst healthy one. The live trainer sums them row by row (`stream/guard.py`). An update has all
its rows at once, so it applies them to each export, and to each hour within one.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from leafclick.features.keyed import KeyedRows
from leafclick.model.updates.tally import when
from leafclick.schema import HOUR, Array

# A mild stall, a mild flood, a severe stall and a severe flood.
HEALTHY = np.array([0.7, 1.5, 0.7, 1.5])
FAULTY = np.array([0.45, 2.2, 0.1, 5.0])
PER_CLICK, PER_EXPECTED = np.log(FAULTY / HEALTHY), FAULTY - HEALTHY
TO_TRIP = 14.0  # the log-likelihood ratio that proves a fault


def is_faulty(observed: float, expected: float) -> bool:
    """
    >>> is_faulty(0, 20), is_faulty(0, 25), is_faulty(800, 1000), is_faulty(300, 100)
    (False, True, False, True)
    """
    return bool((observed * PER_CLICK - expected * PER_EXPECTED).max() > TO_TRIP)


class ClickCheck:
    """Judges labelled rows in time order. Rows are faulty if their clicks are far both from the
    log's long-run rate and from what the model expects. The first is cheap to rule out, and it
    keeps a stale model from refusing the very rows that would refresh it."""

    def __init__(
        self,
        rows: KeyedRows,
        click_rate: float,
        predict: Callable[[KeyedRows], Array],
        has_weights: bool,
    ) -> None:
        """`has_weights`: whether the weights are sampling weights, and not counts."""
        self._rows, self._click_rate = rows, click_rate
        self._predict, self._has_weights = predict, has_weights

    def alarms(self, exports: Array, names: Sequence[str], timed: bool) -> Iterator[str]:
        """`exports` has the number of each row to judge, and -1 for the rows around them."""
        times = self._rows.times
        for number in np.unique(exports[exports >= 0]):
            own = np.flatnonzero(exports == number)
            # An export's first and last hours are cut short, and may lack clicks that come late.
            hours = np.split(own, np.flatnonzero(np.diff(times[own] // HOUR)) + 1)
            for rows in [own, *hours[1:-1]]:
                if fault := self._fault(rows):
                    period = f" from {when(times[rows[0]])} to {when(times[rows[-1]])}" * timed
                    yield f"{names[number]} has {fault.format(period=period)}."
                    break

    def _fault(self, rows: Array) -> str | None:
        if not (found := self._surprise(rows)):
            return None
        observed, expected = found
        if observed > expected:  # late clicks come by themselves, but belong among other rows
            times = self._rows.times
            around = np.flatnonzero((times >= times[rows[0]]) & (times <= times[rows[-1]]))
            if len(around) > len(rows) and not self._surprise(around):
                return None
        return (
            f"{observed:,.0f} clicks{{period}}, where the model expects {expected:,.0f}: the click "
            f"feed looks {'flooded' if observed > expected else 'stalled'}"
        )

    def _surprise(self, rows: Array) -> tuple[float, float] | None:
        """The observed and the expected clicks, if they prove a fault."""
        weights = self._rows.weights[rows]
        observed = float(weights @ self._rows.labels[rows])
        # A click that is weighted to stand for ten is still the evidence of one.
        unit = float(weights @ weights / weights.sum()) if self._has_weights else 1.0
        if not is_faulty(observed / unit, self._click_rate * weights.sum() / unit):
            return None
        expected = float(weights @ self._predict(self._rows[rows]))
        return (observed, expected) if is_faulty(observed / unit, expected / unit) else None
