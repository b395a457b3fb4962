"""Categories as 64-bit keys. Saved models hold these keys, so the hash must never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import uint64

from leafclick.jit import njit
from leafclick.schema import Array

MISSING = 0
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def keys_of(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Array:
    """One key per row for a text column or a pair of them; MISSING where any of them is null."""
    keys = np.full(len(columns[0]), 0xCBF29CE484222325, np.uint64)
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


@njit(cache=True, nogil=True)
def _mix_in(keys: Array, offsets: Array, data: Array) -> None:
    """FNV-1a over each text's bytes, then SplitMix64's finisher, which also marks its end."""
    for i in range(len(keys)):
        h = keys[i]
        for j in range(offsets[i], offsets[i + 1]):
            h = (h ^ uint64(data[j])) * uint64(0x100000001B3)
        h = (h ^ h >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
        h = (h ^ h >> uint64(27)) * uint64(0x94D049BB133111EB)
        keys[i] = h ^ h >> uint64(31)


def salted(keys: Array) -> Array:
    """The keys of a (rows, fields) matrix made distinct by field, so that one store holds all."""
    salts = np.arange(1, keys.shape[1] + 1, dtype=np.uint64) * _GOLDEN
    return np.ascontiguousarray((keys ^ salts) * (keys != MISSING))


def number_as_key(numbers: Array) -> Array:
    """Keys for whole numbers from 0, spread evenly as the hashes of text are."""
    return (numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN
