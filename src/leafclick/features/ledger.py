"""Impressions and clicks per key over time, answering "how many before this moment?"."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numba import njit

from leafclick.features.keys import MISSING
from leafclick.schema import Array

ALL_TIME = np.int64(2**62)


@dataclass(frozen=True)
class Ledger:
    """Entries sorted by key, then time. Row i of `totals` sums the entries before entry i."""

    keys: Array = field(default_factory=partial(np.empty, 0, np.uint64))
    times: Array = field(default_factory=partial(np.empty, 0, np.int64))
    totals: Array = field(default_factory=partial(np.zeros, (1, 2), np.int64))

    def including(self, keys: Array, times: Array, labels: Array, horizon: int) -> "Ledger":
        """Add rows, given in time order and no older than the rest.

        No window will reach back past `horizon` again, so a key's entries before it merge into
        one. The ledger therefore grows with the keys and the longest window, not with the log.
        """
        known = np.flatnonzero(keys != MISSING)
        order = known[np.argsort(keys[known], kind="stable")]
        new = keys[order], times[order], labels[order].astype(np.int64)
        return Ledger(*_merge(self.keys, self.times, self.totals, *new, horizon))

    def before(self, keys: Array, times: Array, windows: Array) -> tuple[Array, Array]:
        """Impressions and clicks in [time - window, time), shaped (windows, 2, rows), and the
        time since the last impression, NaN if there was none."""
        order = np.argsort(keys)  # so that the search moves through memory in one direction
        return _look_up(self.keys, self.times, self.totals, keys, times, windows, order)


@njit(cache=True, nogil=True)
def _merge(
    keys: Array,
    times: Array,
    totals: Array,
    new_keys: Array,
    new_times: Array,
    new_labels: Array,
    horizon: int,
) -> tuple[Array, Array, Array]:
    size = len(keys) + len(new_keys)
    out_keys, out_times = np.empty(size, np.uint64), np.empty(size, np.int64)
    out_totals = np.zeros((size + 1, 2), np.int64)
    old = new = n = clicks = 0
    for _ in range(size):
        if new == len(new_keys) or (old < len(keys) and keys[old] <= new_keys[new]):
            key, time = keys[old], times[old]
            old += 1
        else:
            key, time = new_keys[new], new_times[new]
            clicks += new_labels[new]
            new += 1
        if not (n and out_keys[n - 1] == key and (time < horizon or time == out_times[n - 1])):
            n += 1
        out_keys[n - 1], out_times[n - 1] = key, time
        out_totals[n, 0], out_totals[n, 1] = totals[old, 0] + new, totals[old, 1] + clicks
    return out_keys[:n], out_times[:n], out_totals[: n + 1]


@njit(cache=True, nogil=True)
def _look_up(
    keys: Array,
    times: Array,
    totals: Array,
    wanted: Array,
    moments: Array,
    windows: Array,
    order: Array,
) -> tuple[Array, Array]:
    counts = np.zeros((len(windows), 2, len(wanted)))
    since = np.full(len(wanted), np.nan)
    first = last = 0
    for rank, i in enumerate(order):
        if rank == 0 or wanted[i] != wanted[order[rank - 1]]:
            first = np.searchsorted(keys, wanted[i])
            last = np.searchsorted(keys, wanted[i], side="right")
        end = first + np.searchsorted(times[first:last], moments[i])
        if end > first:
            since[i] = moments[i] - times[end - 1]
            for w, window in enumerate(windows):
                start = first + np.searchsorted(times[first:end], moments[i] - window)
                counts[w, 0, i] = totals[end, 0] - totals[start, 0]
                counts[w, 1, i] = totals[end, 1] - totals[start, 1]
    return counts, since
