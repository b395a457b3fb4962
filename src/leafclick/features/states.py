"""A table of the states of many keys in plain arrays, with the kernels that search and merge it.

A *state* is a row of floats that says all that is known of one key at one time. Its first value
is that time, in microseconds. `store.py` stacks tables into a store.
"""

from typing import NamedTuple, Self

import numpy as np

from leafclick.jit import njit
from leafclick.schema import Array
from leafclick.storage import scratch

NO_TIME = -np.inf  # the time of a blank state, which stands for "nothing is known of this key"
RESIDENT = 0.25  # of the memory setting. A table with more states is kept on disk.


class Limits(NamedTuple):
    """Which states no reader will ask for again, so that a merge may leave them out."""

    horizon: float  # of a key's states before this time, only the last one is needed
    expiry: float  # no state before this time is needed


KEEP_ALL = Limits(-np.inf, -np.inf)


class StateTable(NamedTuple):
    """Key `keys[i]` has the states `states[starts[i] : starts[i + 1]]`, in time order."""

    keys: Array  # ascending
    starts: Array
    states: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty(0, np.uint64), np.zeros(1, np.int64), np.empty((0, width)))

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def key_range(self) -> tuple[int, int]:
        """The lowest and the highest key of a table that is not empty."""
        return int(self.keys[0]), int(self.keys[-1])

    def take(self, start: int, stop: int) -> Self:
        """The keys at these indices."""
        starts = self.starts[start : stop + 1]
        states = self.states[starts[0] : starts[-1]]
        return type(self)(self.keys[start:stop], starts - starts[0], states)

    def between(self, lowest: int, highest: int) -> Self:
        """The keys in this range, both ends included."""
        start = np.searchsorted(self.keys, np.uint64(lowest))
        stop = np.searchsorted(self.keys, np.uint64(highest), "right")
        return self.take(int(start), int(stop))

    def fill(self, out: Array, keys: Array, ends: Array, look_back: Array, until: float) -> None:
        """Fill the states of `out` that are still blank, as `StateStore.before` describes them.
        States from the time `until` on are passed over."""
        _fill(self.keys, self.starts, self.states, out, keys, ends, look_back, until)


def joined(tables: list[StateTable]) -> StateTable:
    """One table from several, each of which has higher keys than the one before."""
    if len(tables) == 1:
        return tables[0]
    sizes = np.concatenate([[0], *(np.diff(table.starts) for table in tables)])
    keys = np.concatenate([table.keys for table in tables])
    return StateTable(keys, np.cumsum(sizes), np.concatenate([s.states for s in tables]))


def merged(earlier: StateTable, until: float, later: StateTable, limits: Limits) -> StateTable:
    """The states of `earlier` before `until`, and those of `later`, that are still needed.

    For any one key, those of `later` must not precede the others.
    """
    most_keys, width = len(earlier.keys) + len(later.keys), earlier.states.shape[1]
    out = StateTable(
        keys=scratch((most_keys,), np.uint64),
        starts=scratch((most_keys + 1,), np.int64),
        states=scratch((earlier.size + later.size, width), float, RESIDENT),
    )
    count = _merge(earlier, until, later, limits, out)
    return StateTable(out.keys[:count], out.starts[: count + 1], out.states[: out.starts[count]])


@njit(cache=True, nogil=True, _nrt=False)
def _merge(
    earlier: StateTable, until: float, later: StateTable, limits: Limits, out: StateTable
) -> int:
    """The merge step of a merge sort, over keys. Returns how many keys it wrote."""
    e = n = count = 0  # the next key of `earlier`, of `later`, and of `out`
    out.starts[0] = 0
    while e < len(earlier.keys) or n < len(later.keys):
        take_earlier, take_later = e < len(earlier.keys), n < len(later.keys)
        if take_earlier and take_later:
            take_earlier = earlier.keys[e] <= later.keys[n]
            take_later = later.keys[n] <= earlier.keys[e]
        first = stop = out.starts[count]
        if take_earlier:
            out.keys[count] = earlier.keys[e]
            stop = _append(out.states, first, stop, earlier, e, until, limits)
            e += 1
        if take_later:
            out.keys[count] = later.keys[n]
            stop = _append(out.states, first, stop, later, n, np.inf, limits)
            n += 1
        if stop > first:  # otherwise the key has expired
            count += 1
            out.starts[count] = stop
    return count


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _append(
    out: Array, first: int, stop: int, source: StateTable, key: int, until: float, limits: Limits
) -> int:
    """Add the states of `source.keys[key]` to `out[first:stop]`, and return the new `stop`."""
    for state in range(source.starts[key], source.starts[key + 1]):
        time = source.states[state, 0]
        if time == NO_TIME or time < limits.expiry or time >= until:
            continue
        supersedes_the_last = stop > first and (time < limits.horizon or time <= out[stop - 1, 0])
        if not supersedes_the_last:
            stop += 1
        for column in range(out.shape[1]):
            out[stop - 1, column] = source.states[state, column]
    return stop


@njit(cache=True, nogil=True)
def _fill(
    keys: Array,
    starts: Array,
    states: Array,
    out: Array,
    wanted: Array,
    ends: Array,
    look_back: Array,
    until: float,
) -> None:
    """Keys are found in one loop and states in the next, so that the processor can wait for the
    memory of many rows at once."""
    rows, fields = wanted.shape
    start, stop = np.empty(rows, np.int64), np.empty(rows, np.int64)
    # For each value of a key's top ten bits, the last row that had it. A key that is on many
    # rows is thus searched for once.
    last_row = np.zeros(1024, np.uint32)
    for field in range(fields):
        for row in range(rows):
            key = wanted[row, field]
            top_bits = key >> np.uint64(54)
            other, last_row[top_bits] = last_row[top_bits], row
            if other < row and wanted[other, field] == key:
                start[row], stop[row] = start[other], stop[other]
            else:
                start[row], stop[row] = _find(keys, starts, key)
        for row in range(rows):
            if start[row] == stop[row]:
                continue
            for back in range(len(look_back)):
                if out[row, field, back, 0] != NO_TIME:
                    continue
                moment = min(ends[row] - look_back[back], until)
                state = _last_before(states, start[row], stop[row], moment)
                if state >= 0:
                    for column in range(states.shape[1]):
                        out[row, field, back, column] = states[state, column]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _find(keys: Array, starts: Array, key: np.uint64) -> tuple[int, int]:
    """Where a key's states start and stop. The range is empty if the key is absent.

    Keys are hashes and so evenly spread. Interpolation search therefore lands close to the key,
    galloping search brackets it, and binary search finishes.
    """
    count = len(keys)
    if count == 0:
        return starts[0], starts[0]
    density = count / 2.0**64
    low = min(int(key * density), count - 1)
    for _ in range(2):
        low = min(max(low + int((float(key) - float(keys[low])) * density), 0), count - 1)
    high, step = low + 1, 1
    while low > 0 and keys[low] > key:
        high, low, step = low, max(low - step, 0), 2 * step
    while high < count and keys[high] <= key:
        low, high, step = high, min(high + step, count), 2 * step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return starts[low], starts[low + 1 if keys[low] == key else low]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _last_before(states: Array, start: int, stop: int, moment: float) -> int:
    """The index of the last of `states[start:stop]` that is earlier than `moment`, or -1."""
    if states[stop - 1, 0] < moment:  # the usual case in serving
        return stop - 1
    if states[start, 0] >= moment:
        return -1
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if states[middle, 0] < moment else (start, middle)
    return start
