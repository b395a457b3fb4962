"""Categories as 64-bit keys. Saved models hold these keys, so the hash must never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import uint64

from leafclick.jit import njit
from leafclick.schema import Array

MISSING = 0
ALL_BITS = np.uint64(2**64 - 1)
_SEED = np.uint64(0xCBF29CE484222325)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def keys_of(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Array:
    """One key per row for a text column or a pair of them; MISSING where any of them is null."""
    keys = np.full(len(columns[0]), _SEED)
    missing = np.zeros(len(keys), bool)
    for column in columns:
        text = column.cast(pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        _, offsets, data = text.buffers()
        _mix_in(keys, _view(offsets, np.int64)[text.offset :], _view(data, np.uint8))
        if text.null_count:
            missing |= text.is_null().to_numpy(zero_copy_only=False)
    keys[missing] = MISSING
    return keys


def _view(buffer: pa.Buffer | None, dtype: type) -> Array:
    return np.frombuffer(memoryview(buffer or b"").toreadonly(), dtype)


@njit(cache=True, nogil=True, inline="always")
def _mixed(h: np.uint64, data: Array, start: int, stop: int) -> np.uint64:
    """FNV-1a over a text's bytes, then SplitMix64's finisher, which also marks its end."""
    for j in range(start, stop):
        h = (h ^ uint64(data[j])) * uint64(0x100000001B3)
    h = (h ^ h >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    h = (h ^ h >> uint64(27)) * uint64(0x94D049BB133111EB)
    return h ^ h >> uint64(31)


@njit(cache=True, nogil=True)
def _mix_in(keys: Array, offsets: Array, data: Array) -> None:
    for i in range(len(keys)):
        keys[i] = _mixed(keys[i], data, offsets[i], offsets[i + 1])


@njit(cache=True, nogil=True)
def keys_of_texts(data: Array, rows: int, width: int, fields: Array) -> Array:
    """The same keys, from rows of `width` texts that each end in the byte 255. An empty text is
    missing. A field is the place of a text in its row, and that of a second one or -1."""
    keys, starts = np.empty((rows, len(fields)), np.uint64), np.zeros(width + 1, np.int64)
    for i in range(rows):
        starts[0] = at = starts[width]
        for k in range(width):
            while data[at] != 255:
                at += 1
            starts[k + 1] = at = at + 1
        for f in range(len(fields)):
            key, present = _SEED, True
            for k in (fields[f, 0], fields[f, 1]):
                if k >= 0:
                    key = _mixed(key, data, starts[k], starts[k + 1] - 1)
                    present &= starts[k + 1] - starts[k] > 1
            keys[i, f] = key if present else uint64(MISSING)
    return keys


def salted(
    keys: Array,
    fields: Array | None = None,
    mask: np.uint64 = ALL_BITS,
    groups: Array | None = None,
) -> Array:
    """These columns of a (rows, fields) matrix of keys, made distinct by field so that one store
    holds them all. The field -1 has the key 1 on every row. Only the bits of `mask` are kept.

    Fields that have the same number in `groups` are not made distinct from each other.
    """
    fields = np.arange(keys.shape[1]) if fields is None else fields
    return _salted(keys, fields, mask, np.arange(len(fields)) if groups is None else groups)


@njit(cache=True, nogil=True)
def _salted(keys: Array, fields: Array, mask: np.uint64, groups: Array) -> Array:
    out = np.empty((len(keys), len(fields)), np.uint64)
    for i in range(len(keys)):
        for k, field in enumerate(fields):
            key = keys[i, field] if field >= 0 else uint64(1)
            out[i, k] = (key ^ uint64(groups[k] + 1) * GOLDEN) & mask if key != MISSING else key
    return out


def number_as_key(numbers: Array) -> Array:
    """Keys for whole numbers from 0, spread evenly as the hashes of text are."""
    return numbers.astype(np.uint64) * GOLDEN + GOLDEN
