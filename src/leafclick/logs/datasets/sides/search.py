"""Finding the row of a side table that is in force for a key at a time, and copying it out."""

import numpy as np

from leafclick.jit import njit
from leafclick.schema import Array

_END = 255  # follows each wanted key. UTF-8 never has this byte.


@njit(cache=True, nogil=True)
def search(
    offsets: Array,
    data: Array,
    valid_from: Array,
    first_row: int,
    wanted: Array,
    times: Array,
    found: Array,
) -> None:
    """Search one tier, whose rows are numbered from `first_row`. They are sorted by key and then by
    time, and row r's key is `data[offsets[r] : offsets[r + 1]]`.

    `found[i]` is a row's number and its `valid_from`. It becomes the last row of the i-th wanted
    key that is valid at `times[i]`, unless it holds a later one from another tier.
    """
    start = 0
    for i, time in enumerate(times):
        stop = start
        while wanted[stop] != _END:
            stop += 1
        low, high, has_key = 0, len(valid_from), False
        while low < high:
            middle = (low + high) // 2
            order = _compare(data, offsets[middle], offsets[middle + 1], wanted, start, stop)
            if order < 0 or (order == 0 and valid_from[middle] <= time):
                low, has_key = middle + 1, order == 0
            else:
                high = middle
        row = low - 1
        if has_key and (found[i, 0] < 0 or valid_from[row] >= found[i, 1]):
            found[i, 0], found[i, 1] = first_row + row, valid_from[row]
        start = stop + 1


@njit(cache=True, nogil=True, inline="always")
def _compare(a: Array, a_start: int, a_stop: int, b: Array, b_start: int, b_stop: int) -> int:
    """Negative, zero or positive, as the bytes of `a` sort before, with or after those of `b`."""
    a_length, b_length = a_stop - a_start, b_stop - b_start
    for k in range(min(a_length, b_length)):
        if a[a_start + k] != b[b_start + k]:
            return -1 if a[a_start + k] < b[b_start + k] else 1
    return a_length - b_length


@njit(cache=True, nogil=True)
def gather(
    indices: Array, offsets: Array, data: Array, first_row: int, numbers: Array, columns: Array
) -> tuple[Array, Array]:
    """The bytes of these columns, for each of the numbered rows that is in this tier. Also, for
    each such row, its place in `numbers`, and where its bytes start and stop.

    Row r's column c is `data[offsets[i] : offsets[i + 1]]`, where i is `indices[r, c]`.
    """
    spans, count, size = np.empty((len(numbers), 3), np.int64), 0, 0
    for at, number in enumerate(numbers):
        if first_row <= number < first_row + len(indices):
            start = size
            for column in columns:
                i = indices[number - first_row, column]
                size += offsets[i + 1] - offsets[i]
            spans[count, 0], spans[count, 1], spans[count, 2] = at, start, size
            count += 1
    out, written = np.empty(size, np.uint8), 0
    for at in spans[:count, 0]:
        for column in columns:
            i = indices[numbers[at] - first_row, column]
            for k in range(offsets[i], offsets[i + 1]):
                out[written] = data[k]
                written += 1
    return out, spans[:count]
