"""The joiner's hash map: what is known of each recent request id."""

from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.jit import njit
from leafclick.schema import Array
from leafclick.stream.clock import NEVER
from leafclick.stream.packing import pack_table, unpack_table

JOINED, EARLY, REPEATED, LATE, ORPHAN, REPEATED_IMPRESSION = range(6)  # indices of the counts
SEEN_BEFORE = -1  # in place of the label of a repeated impression
WINDOWS_REMEMBERED = 6

# `key` is a hash of the id, and 0 in a free slot. `fate` is the count that its click is in.
_SLOT = np.dtype([("key", "u8"), ("shown", "i8"), ("clicked", "i8"), ("fate", "i8")])


class RequestTable:
    """Labels impressions as their windows close, and tells late clicks and repeats from orphans.

    An id is remembered for six windows, so memory follows the window and not the stream.
    """

    def __init__(self, window: int, skew: int) -> None:
        self.window, self.skew = window, skew
        self.memory = WINDOWS_REMEMBERED * window + skew
        self.now = NEVER
        self.counts = np.zeros(6, np.int64)
        self._rebuild(np.empty(0, _SLOT), room=0)

    def sweep(self, impressions: pa.Table, clicks: pa.Table, due: Array, until: int) -> Array:
        """Note the clicks and close the impressions' windows, in time order. Returns the labels."""
        events = len(impressions) + len(clicks)
        if 2 * (self._used + events) > len(self._slots):
            self._rebuild(self._remembered(), room=events)
        labels = np.empty(len(impressions), np.int8)
        spans = self.window, self.skew, self.memory
        self._used += _sweep(
            self._slots, self.counts, *spans, *_keyed(impressions), *_keyed(clicks), due, labels
        )
        self.now = until
        return labels

    def waiting_clicks(self) -> int:
        """Clicks counted as orphans whose impression's window may not have closed yet."""
        recent = self._slots["clicked"] >= self.now - self.window - self.skew
        return int(np.count_nonzero(recent & (self._slots["fate"] == ORPHAN)))

    def save(self) -> tuple[dict[str, Any], bytes]:
        slots = self._remembered()
        values = {"now": self.now, "tally": self.counts.tolist()}
        return values, pack_table(pa.table({name: slots[name] for name in _SLOT.names or ()}))

    def restore(self, values: dict[str, Any], packed: bytes) -> None:
        table = unpack_table(packed)
        self.now, self.counts[:] = values["now"], values["tally"]
        slots = np.empty(len(table), _SLOT)
        for name in table.column_names:
            slots[name] = table[name].to_numpy()
        self._rebuild(slots, room=0)

    def _remembered(self) -> Array:
        return _recent(self._slots, self.now - self.memory)

    def _rebuild(self, kept: Array, room: int) -> None:
        self._slots = np.zeros(1 << (3 * (len(kept) + room)).bit_length(), _SLOT)
        self._used = len(kept)
        _insert(self._slots, kept)


def _keyed(events: pa.Table) -> tuple[Array, Array]:
    """The hashed request ids and the times."""
    if len(events) == 0:
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    ids = events["request_id"].cast(pa.large_string()).combine_chunks()
    _, offsets, text = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return _hash(np.frombuffer(text, np.uint8), bounds), events["time"].to_numpy().copy()


@njit(cache=True, nogil=True)
def _hash(text: Array, bounds: Array) -> Array:
    """Not `features.keys`: checkpoints hold these hashes without their ids, as saved models hold
    those, so neither can change without forgetting clicks or categories."""
    keys = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for at in range(bounds[row], bounds[row + 1]):
            key = (key ^ np.uint64(text[at])) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(32)
        keys[row] = max(key, np.uint64(1))
    return keys


@njit(cache=True, nogil=True, inline="always")
def _find(slots: Array, key: np.uint64) -> int:
    """The slot that holds `key`, or the free one where it belongs (linear probing)."""
    mask = len(slots) - 1
    at = int(np.int64(key) & mask)
    while slots[at]["key"] != key and slots[at]["key"] != 0:
        at = (at + 1) & mask
    return at


@njit(cache=True, nogil=True)
def _insert(slots: Array, kept: Array) -> None:
    for slot in kept:
        slots[_find(slots, slot["key"])] = slot


@njit(cache=True, nogil=True)
def _recent(slots: Array, since: int) -> Array:
    wanted = np.empty(len(slots), np.bool_)
    for at, slot in enumerate(slots):
        wanted[at] = slot["key"] != 0 and max(slot["shown"], slot["clicked"]) >= since
    return slots[wanted]


@njit(cache=True, nogil=True)
def _sweep(
    slots: Array,
    counts: Array,
    window: int,
    skew: int,
    memory: int,
    shown_keys: Array,
    shown: Array,
    clicked_keys: Array,
    clicked: Array,
    due: Array,
    labels: Array,
) -> int:
    """Fill in `labels`, and return the number of slots newly taken."""
    row = click = taken = 0
    while row < len(shown) or click < len(due):
        is_click = row == len(shown) or (click < len(due) and due[click] <= shown[row] + window)
        key = clicked_keys[click] if is_click else shown_keys[row]
        slot = slots[_find(slots, key)]
        if slot["key"] == 0:
            slot["key"], slot["shown"], slot["clicked"] = key, NEVER, NEVER
            taken += 1
        if is_click:
            _note_click(slot, counts, clicked[click], due[click] - memory)
            click += 1
        else:
            labels[row] = _close_window(
                slot, counts, shown[row], skew, shown[row] + window - memory
            )
            row += 1
    return taken


@njit(cache=True, nogil=True, inline="always")
def _note_click(slot: np.void, counts: Array, time: int, since: int) -> None:
    """A first click counts as an orphan until an impression claims it."""
    outcome = REPEATED if slot["clicked"] >= since else LATE if slot["shown"] >= since else ORPHAN
    counts[outcome] += 1
    if outcome != REPEATED or slot["fate"] == JOINED:
        slot["fate"] = outcome
    slot["clicked"] = max(slot["clicked"], time)


@njit(cache=True, nogil=True, inline="always")
def _close_window(slot: np.void, counts: Array, time: int, skew: int, since: int) -> int:
    if slot["shown"] >= since:
        counts[REPEATED_IMPRESSION] += 1
        return SEEN_BEFORE
    slot["shown"] = time
    if slot["clicked"] < time - skew:
        return 0
    counts[slot["fate"]] -= 1
    counts[JOINED] += 1
    counts[EARLY] += slot["clicked"] < time
    slot["fate"] = JOINED
    return 1
