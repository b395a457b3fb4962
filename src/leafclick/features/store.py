"""The state of each key over time, answering "what was it just before this moment?".

A state is a row of floats whose first is its time. A store never changes: adding states makes a
new one that shares the large `base` segment, so the cost follows the new rows and not the store.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from leafclick.features.keys import MISSING
from leafclick.jit import njit
from leafclick.schema import Array
from leafclick.storage import scratch

NO_TIME = -np.inf  # the time of a key that has no state yet
RECENT_SHARE = 0.25  # of the base's size, at which the recent states are merged into it
RESIDENT = 0.25  # of the memory setting. A segment with more states is kept on disk.


class Segment(NamedTuple):
    """Key i has `states[starts[i] : starts[i + 1]]`, in time order. Keys are sorted."""

    keys: Array
    starts: Array
    states: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty(0, np.uint64), np.zeros(1, np.int64), np.empty((0, width)))


@dataclass(frozen=True)
class StateStore:
    base: Segment
    recent: Segment

    @classmethod
    def of(cls, base: Segment) -> Self:
        return cls(base, Segment.empty(base.states.shape[1]))

    def before(self, keys: Array, moments: Array) -> Array:
        """For (rows, fields) keys and (rows, m) moments, the (rows, fields, m, width) states."""
        return _before(*self.base, *self.recent, keys, moments)

    def extend(self, keys: Array) -> tuple[Segment, Array]:
        """Room for a new state for each of the (rows, fields) keys, and the place of each.

        The state at the place before is the key's previous one. A missing key has the place -1.
        """
        distinct, slots = number_keys(keys)
        starts, places = _allot(slots, len(distinct))
        states = np.empty((starts[-1], self.base.states.shape[1]))
        latest = self.before(distinct[:, None], np.full((len(distinct), 1), np.inf))
        states[starts[:-1]] = latest[:, 0, 0]
        return Segment(distinct, starts, states), places

    def including(self, new: Segment, horizon: float, retention: float) -> Self:
        """Add later states, given that no moment before `horizon` will be asked about again."""
        store = type(self)(self.base, _merged(self.recent, new, horizon, NO_TIME))
        if len(store.recent.states) < RECENT_SHARE * len(self.base.states):
            return store
        return self.of(store.compacted(horizon, retention))

    def compacted(self, horizon: float, retention: float) -> Segment:
        """One segment, without superseded states and keys that were idle for `retention`."""
        return _merged(self.base, self.recent, horizon, horizon - retention)


def _merged(earlier: Segment, later: Segment, horizon: float, expiry: float) -> Segment:
    keys = len(earlier.keys) + len(later.keys)
    shape = len(earlier.states) + len(later.states), earlier.states.shape[1]
    out = Segment(
        scratch((keys,), np.uint64), scratch((keys + 1,), np.int64), scratch(shape, float, RESIDENT)
    )
    keys = _merge(*earlier, *later, horizon, expiry, *out)
    return Segment(out.keys[:keys], out.starts[: keys + 1], out.states[: out.starts[keys]])


def number_keys(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and each key's place among them; -1 if it is missing."""
    encoded = pa.array(keys.ravel()).dictionary_encode()  # a hash table, so only those are sorted
    distinct, rank = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    missing = int(MISSING in distinct[:1])
    return distinct[missing:], (rank - missing)[encoded.indices.to_numpy()].reshape(keys.shape)


@njit(cache=True, nogil=True)
def _allot(slots: Array, keys: int) -> tuple[Array, Array]:
    sizes = np.ones(keys + 1, np.int64)
    for slot in slots.flat:
        sizes[slot + 1] += 1
    sizes[0] = 0
    starts = np.cumsum(sizes)
    last, places = starts.copy(), np.full(slots.size, -1)
    for i, slot in enumerate(slots.flat):
        if slot >= 0:
            last[slot] += 1
            places[i] = last[slot]
    return starts, places.reshape(slots.shape)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _find(keys: Array, starts: Array, key: np.uint64) -> tuple[int, int]:
    """The range of a key's states. Keys are hashes, so interpolation lands close to it."""
    n = len(keys)
    if n == 0:
        return starts[0], starts[0]
    scale = n / 2.0**64
    low = min(int(key * scale), n - 1)
    for _ in range(2):
        low = min(max(low + int((float(key) - float(keys[low])) * scale), 0), n - 1)
    high, step = low + 1, 1
    while low > 0 and keys[low] > key:
        high, low, step = low, max(low - step, 0), 2 * step
    while high < n and keys[high] <= key:
        low, high, step = high, min(high + step, n), 2 * step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return starts[low], starts[low + (keys[low] == key)]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _last_before(states: Array, start: int, stop: int, moment: float) -> int:
    if start == stop or states[start, 0] >= moment:
        return -1
    if states[stop - 1, 0] < moment:  # the usual case in serving
        return stop - 1
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if states[middle, 0] < moment else (start, middle)
    return start


@njit(cache=True, nogil=True)
def _before(
    keys: Array,
    starts: Array,
    states: Array,
    recent_keys: Array,
    recent_starts: Array,
    recent_states: Array,
    wanted: Array,
    moments: Array,
) -> Array:
    """Each step has a loop of its own, so that the cache misses of many rows overlap."""
    out = np.empty((len(wanted), wanted.shape[1], moments.shape[1], states.shape[1]))
    spans = np.empty((len(wanted), 4), np.int64)
    last_row = np.zeros(1024, np.uint32)  # by a key's top bits: a common key is searched for once
    for f in range(wanted.shape[1]):
        for i in range(len(wanted)):
            key = wanted[i, f]
            j, last_row[key >> np.uint64(54)] = last_row[key >> np.uint64(54)], i
            if j < i and wanted[j, f] == key:
                for k in range(4):
                    spans[i, k] = spans[j, k]
            else:
                spans[i, 0], spans[i, 1] = _find(keys, starts, key)
                spans[i, 2], spans[i, 3] = _find(recent_keys, recent_starts, key)
        for i in range(len(wanted) if len(states) else 0):  # fetches the states, with no branch
            out[i, f, 0, 0] = states[spans[i, 1] - 1, 0] + states[spans[i, 1] - 1, -1]
        for i in range(len(wanted)):
            for m in range(moments.shape[1]):
                at = _last_before(recent_states, spans[i, 2], spans[i, 3], moments[i, m])
                if at >= 0:
                    for w in range(states.shape[1]):
                        out[i, f, m, w] = recent_states[at, w]
                    continue
                at = _last_before(states, spans[i, 0], spans[i, 1], moments[i, m])
                for w in range(states.shape[1]):
                    out[i, f, m, w] = states[at, w] if at >= 0 else 0.0 if w else NO_TIME
    return out


@njit(cache=True, nogil=True)
def _append(out: Array, first: int, n: int, states: Array, horizon: float, expiry: float) -> int:
    """A state replaces the one before it if they share a time, or if both precede the horizon."""
    for s in range(len(states)):
        time = states[s, 0]
        if time > NO_TIME and time >= expiry:
            n += not (n > first and (time < horizon or time <= out[n - 1, 0]))
            for w in range(states.shape[1]):
                out[n - 1, w] = states[s, w]
    return n


@njit(cache=True, nogil=True)
def _merge(
    keys: Array,
    starts: Array,
    states: Array,
    later_keys: Array,
    later_starts: Array,
    later_states: Array,
    horizon: float,
    expiry: float,
    out_keys: Array,
    out_starts: Array,
    out: Array,
) -> int:
    """Returns how many keys it wrote."""
    a = b = k = out_starts[0] = 0
    while a < len(keys) or b < len(later_keys):
        from_earlier = b == len(later_keys) or (a < len(keys) and keys[a] <= later_keys[b])
        key = keys[a] if from_earlier else later_keys[b]
        first = n = out_starts[k]
        if from_earlier:
            n = _append(out, first, n, states[starts[a] : starts[a + 1]], horizon, expiry)
            a += 1
        if b < len(later_keys) and later_keys[b] == key:
            n = _append(
                out, first, n, later_states[later_starts[b] : later_starts[b + 1]], horizon, expiry
            )
            b += 1
        if n > first:
            out_keys[k], out_starts[k + 1] = key, n
            k += 1
    return k
