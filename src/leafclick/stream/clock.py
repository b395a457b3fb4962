"""Event time: how far a stream has got, judged from timestamps that may be wrong."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leafclick.schema import DAY, Array

NEVER = -(2**62)
FOREVER = 2**62
_SPAN = 7


@dataclass
class EventClock:
    """The highest median of seven consecutive timestamps seen so far.

    Up to three outlying timestamps in a row are ignored. A real gap, however long, is accepted at
    the fourth event after it.

    >>> EventClock().advance(np.array([1, 2, 3, 4, 10**15, 5, 6, 7, 8]))[3:].tolist()
    [1, 2, 3, 4, 5, 6]
    """

    now: int = NEVER
    recent: list[int] = field(default_factory=lambda: [NEVER] * (_SPAN - 1))
    strays: int = 0  # timestamps more than a day ahead of their neighbours

    def advance(self, times: Array) -> Array:
        """The event time after each event."""
        if len(times) == 0:
            return np.empty(0, np.int64)
        padded = np.concatenate([self.recent, times])
        spans = sliding_window_view(padded, _SPAN)
        median = np.sort(spans, axis=1)[:, _SPAN // 2]
        readings = np.maximum(np.maximum.accumulate(median), self.now)
        self.strays += int(np.count_nonzero(spans[:, _SPAN // 2] > median + DAY))
        self.now, self.recent = int(readings[-1]), padded[1 - _SPAN :].tolist()
        return readings
