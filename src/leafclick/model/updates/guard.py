"""The guard's tests for a broken click feed (He et al., section 4), and their use on an update.

Each test is a Poisson likelihood ratio: it weighs a faulty multiple of the expected clicks against
the worst healthy one. The live trainer sums them row by row (`stream/guard.py`). An update has all
its rows at once, so it applies them to each export, and to each hour within one.
"""

from collections.abc import Callable, Sequence

import numpy as np

from leafclick.features.keyed import KeyedRows
from leafclick.model.updates.tally import when
from leafclick.schema import HOUR, Array

# A mild stall, a mild flood, a severe stall and a severe flood.
HEALTHY = np.array([0.7, 1.5, 0.7, 1.5])
FAULTY = np.array([0.45, 2.2, 0.1, 5.0])
PER_CLICK, PER_EXPECTED = np.log(FAULTY / HEALTHY), FAULTY - HEALTHY
TO_TRIP = 14.0  # the log-likelihood ratio that proves a fault


def is_faulty(clicks: float, expected: float, impressions: float) -> bool:
    """Non-clicks are tested too: where clicks are common, a flood shows sooner in those.

    >>> is_faulty(0, 20, 1000), is_faulty(0, 25, 1000), is_faulty(800, 1000, 9000)
    (False, True, False)
    >>> is_faulty(300, 100, 1000), is_faulty(60, 30, 60)
    (True, True)
    """
    counts = (clicks, expected), (impressions - clicks, impressions - expected)
    return any((n * PER_CLICK - mean * PER_EXPECTED).max() > TO_TRIP for n, mean in counts)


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

    def alarms(self, exports: Array, names: Sequence[str], timed: bool) -> list[str]:
        """`exports` has the number of each row to judge, and -1 for the rows around them."""
        judged = np.flatnonzero(exports >= 0)
        numbers = np.unique(exports[judged])
        found = [self._alarm(judged[exports[judged] == k], names[k], timed) for k in numbers]
        if len(numbers) > 1 and not any(found):  # small parts may prove a fault only together
            found = [self._alarm(judged, "The update", timed)]
        return [alarm for alarm in found if alarm]

    def _alarm(self, export: Array, name: str, timed: bool) -> str | None:
        times = self._rows.times
        # An export's first and last hours are cut short, and may lack clicks that come late.
        hours = np.split(export, np.flatnonzero(np.diff(times[export] // HOUR)) + 1)
        for rows in [export, *hours[1:-1]]:
            if found := self._fault(rows):
                observed, expected = found
                period = f" from {when(times[rows[0]])} to {when(times[rows[-1]])}" if timed else ""
                return (
                    f"{name} has {observed:,.0f} clicks{period}, where the model expects "
                    f"{expected:,.0f}: the click feed looks "
                    f"{'flooded' if observed > expected else 'stalled'}."
                )
        return None

    def _fault(self, rows: Array) -> tuple[float, float] | None:
        """Late clicks come by themselves, so a flood must also show among the rows around them."""
        found, times = self._surprise(rows), self._rows.times
        if found is None or found[0] < found[1]:
            return found
        around = np.flatnonzero((times >= times[rows[0]]) & (times <= times[rows[-1]]))
        return found if len(around) == len(rows) or self._surprise(around) else None

    def _surprise(self, rows: Array) -> tuple[float, float] | None:
        """The observed and the expected clicks, if they prove a fault."""
        weights = self._rows.weights[rows]
        observed = float(weights @ self._rows.labels[rows])
        # A click that is weighted to stand for ten is still the evidence of one.
        unit = float(weights @ weights / weights.sum()) if self._has_weights else 1.0
        impressions = weights.sum() / unit
        if not is_faulty(observed / unit, self._click_rate * impressions, impressions):
            return None
        expected = float(weights @ self._predict(self._rows[rows]))
        is_proven = is_faulty(observed / unit, expected / unit, impressions)
        return (observed, expected) if is_proven else None
