"""The layout of a `PackedTable`, and the kernels that find states in it without unpacking it.

It is one array of 64-bit words, so it can be a memory-mapped file that processes share. Its keys
are cut into *pieces*, which bounds the memory that packing takes. A piece has these columns, each
of integers of no more bits than the largest needs:

- `DIRECTORY` and `LOW_BITS` hold the keys. A key's high bits choose a bucket, and the directory
  says at which state each bucket starts, so a state need only keep its key's low bits.
- `TIMES` holds each state's time, as an index into a dictionary of the distinct times.
- `PATTERNS` holds the rest of each state, as an index into a list of distinct *patterns*. Most
  keys were seen once, and differ in little but their time, so they share a few patterns.
- From `VALUES` on are the columns of that list, each with a dictionary of its distinct values.
"""

import numpy as np
from numba import uint64

from leafclick.features.states import NO_TIME
from leafclick.jit import njit
from leafclick.schema import Array

DIRECTORY, LOW_BITS, TIMES, PATTERNS, VALUES = range(5)
# The words end with an index: a row for each piece, a row for each column of each, and two counts.
# A piece's key is FIRST_KEY + (bucket << SHIFT) + (low bits << ZEROS).
FIRST_KEY, LAST_KEY, SHIFT, ZEROS, STATES = range(5)
START, BITS, DICTIONARY = range(3)  # of a column. START and DICTIONARY are indices of words.
# In a pattern, this stands for the state's own time. It is a NaN that arithmetic never gives.
OWN_TIME = np.uint64(0x7FF8_0000_0000_0001)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _read(words: Array, layout: Array, column: int, index: int) -> np.int64:
    """One integer of a column."""
    bits = uint64(layout[column, BITS])
    first_bit = uint64(index) * bits
    word, bit = uint64(layout[column, START]) + (first_bit >> uint64(6)), first_bit & uint64(63)
    both = words[word] >> bit | words[word + uint64(1)] << uint64(1) << (uint64(63) - bit)
    return np.int64(both & ((uint64(1) << bits) - uint64(1)))


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _value(words: Array, layout: Array, column: int, index: int) -> np.uint64:
    """The bits of one float of a column that has a dictionary."""
    return words[uint64(layout[column, DICTIONARY] + _read(words, layout, column, index))]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _time(words: Array, layout: Array, state: int) -> float:
    return np.uint64(_value(words, layout, TIMES, state)).view(np.float64)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _write_state(words: Array, layout: Array, state: int, time: float, out: Array) -> None:
    out[0], pattern = time, _read(words, layout, PATTERNS, state)
    for column in range(VALUES, len(layout)):
        value = _value(words, layout, column, pattern)
        out[1 + column - VALUES] = time if value == OWN_TIME else np.uint64(value).view(np.float64)


@njit(cache=True, nogil=True)
def unpack(
    words: Array, piece: Array, layout: Array, lowest: np.uint64, highest: np.uint64
) -> tuple[Array, Array]:
    """The key and the values of each state in the buckets that hold this range of keys."""
    first_bucket = np.int64((lowest - piece[FIRST_KEY]) >> piece[SHIFT])
    last_bucket = np.int64((highest - piece[FIRST_KEY]) >> piece[SHIFT])
    first = _read(words, layout, DIRECTORY, first_bucket)
    count = _read(words, layout, DIRECTORY, last_bucket + 1) - first
    keys, states = np.empty(count, np.uint64), np.empty((count, 1 + len(layout) - VALUES))
    for bucket in range(first_bucket, last_bucket + 1):
        start = _read(words, layout, DIRECTORY, bucket)
        for state in range(start, _read(words, layout, DIRECTORY, bucket + 1)):
            low_bits = uint64(_read(words, layout, LOW_BITS, state)) << piece[ZEROS]
            keys[state - first] = piece[FIRST_KEY] + (uint64(bucket) << piece[SHIFT]) + low_bits
            _write_state(words, layout, state, _time(words, layout, state), states[state - first])
    return keys, states


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _first_from(words: Array, layout: Array, start: int, stop: int, low_bits: int) -> int:
    """The first of these states whose key has at least these low bits, by binary search."""
    while start < stop:
        middle = (start + stop) >> 1
        is_below = _read(words, layout, LOW_BITS, middle) < low_bits
        start, stop = (middle + 1, stop) if is_below else (start, middle)
    return start


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _piece_of(pieces: Array, key: np.uint64) -> int:
    """The last piece that starts at or before the key; the first, if there is none."""
    low, high = 0, len(pieces)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if pieces[middle, FIRST_KEY] <= key else (low, middle)
    return low


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _bucket(words: Array, piece: Array, layout: Array, key: np.uint64) -> tuple[int, int]:
    """Where the states of a key's bucket start and stop. The range is empty if it has none."""
    offset = key - piece[FIRST_KEY]
    is_outside = key < piece[FIRST_KEY] or key > piece[LAST_KEY]
    if is_outside or offset & ((uint64(1) << piece[ZEROS]) - uint64(1)):
        return 0, 0
    bucket = np.int64(offset >> piece[SHIFT])
    return _read(words, layout, DIRECTORY, bucket), _read(words, layout, DIRECTORY, bucket + 1)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _in_bucket(
    words: Array, piece: Array, layout: Array, key: np.uint64, start: int, stop: int
) -> tuple[int, int]:
    """Where a key's states start and stop, within those of its bucket."""
    offset = key - piece[FIRST_KEY]
    low_bits = np.int64((offset & ((uint64(1) << piece[SHIFT]) - uint64(1))) >> piece[ZEROS])
    start = _first_from(words, layout, start, stop, low_bits)
    if start == stop or _read(words, layout, LOW_BITS, start) != low_bits:
        return 0, 0
    if start + 1 == stop or _read(words, layout, LOW_BITS, start + 1) != low_bits:
        return start, start + 1
    if _read(words, layout, LOW_BITS, stop - 1) == low_bits:
        return start, stop
    return start, _first_from(words, layout, start, stop, low_bits + 1)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _last_before(words: Array, layout: Array, start: int, stop: int, moment: float) -> int:
    """The last of these states that is earlier than `moment`, or -1."""
    if _time(words, layout, stop - 1) < moment:  # the usual case in serving
        return stop - 1
    if _time(words, layout, start) >= moment:
        return -1
    while stop - start > 1:
        middle = (start + stop) >> 1
        start, stop = (middle, stop) if _time(words, layout, middle) < moment else (start, middle)
    return start


@njit(cache=True, nogil=True)
def fill(
    words: Array,
    pieces: Array,
    columns: Array,
    out: Array,
    wanted: Array,
    ends: Array,
    look_back: Array,
    until: float,
) -> None:
    """Each step has a loop of its own, so that the processor can wait for the memory of many
    keys at once."""
    if len(pieces) == 0:
        return
    rows, fields = wanted.shape
    twins, distinct = np.empty(rows, np.int64), np.empty(rows, np.int64)
    piece, start, stop = (
        np.empty(rows, np.int64),
        np.empty(rows, np.int64),
        np.empty(rows, np.int64),
    )
    last_row = np.zeros(256, np.uint32)
    for field in range(fields):
        count = 0
        for row in range(rows):
            # A row's twin is an earlier row that asks the same, as in a slate or for a common key.
            top_bits = wanted[row, field] >> uint64(56)
            twin, last_row[top_bits] = np.int64(last_row[top_bits]), row
            is_same = twin < row and wanted[twin, field] == wanted[row, field]
            twins[row] = twin if is_same and ends[twin] == ends[row] else -1
            if twins[row] < 0:
                distinct[count] = row
                count += 1
        for row in distinct[:count]:
            key = wanted[row, field]
            piece[row] = _piece_of(pieces, key)
            start[row], stop[row] = _bucket(words, pieces[piece[row]], columns[piece[row]], key)
        for row in distinct[:count]:
            header, layout, key = pieces[piece[row]], columns[piece[row]], wanted[row, field]
            start[row], stop[row] = _in_bucket(words, header, layout, key, start[row], stop[row])
        for row in distinct[:count]:
            if start[row] < stop[row]:
                layout, end, states = columns[piece[row]], ends[row], out[row, field]
                _fill_key(words, layout, start[row], stop[row], end, look_back, until, states)
        for row in range(rows):
            if twins[row] >= 0:
                for back in range(len(look_back)):
                    for column in range(out.shape[3]):
                        out[row, field, back, column] = out[twins[row], field, back, column]


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _fill_key(
    words: Array,
    layout: Array,
    start: int,
    stop: int,
    end: float,
    look_back: Array,
    until: float,
    out: Array,
) -> None:
    written = written_at = -1  # windows often start at the same state
    for back in range(len(look_back)):
        if out[back, 0] != NO_TIME:
            continue
        state = _last_before(words, layout, start, stop, min(end - look_back[back], until))
        if state >= 0 and state == written:
            for column in range(out.shape[1]):
                out[back, column] = out[written_at, column]
        elif state >= 0:
            _write_state(words, layout, state, _time(words, layout, state), out[back])
        written, written_at = state, back
