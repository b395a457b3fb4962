"""A `StateTable` as it is saved: a fraction of the size, with no loss, and searched as it lies.

`packed_search.py` describes the layout, and reads it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba import uint64

from leafclick.features import packed_search
from leafclick.features.packed_search import FIRST_KEY, LAST_KEY, OWN_TIME, STATES, VALUES
from leafclick.features.states import StateTable, joined
from leafclick.jit import njit
from leafclick.schema import Array

PIECE = 1 << 20  # states
BUCKET = 8  # states, on average


@dataclass(frozen=True, eq=False)
class PackedTable:
    words: Array
    file: Path | None = None  # a file that holds these words and never changes

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        pieces, columns = self.words[-2:].tolist()
        split = len(self.words) - 2 - pieces * columns * 3
        piece_index = self.words[split - pieces * 5 : split].reshape(pieces, 5)
        return piece_index.copy(), self.words[split:-2].reshape(pieces, columns, 3).astype(np.int64)

    @property
    def size(self) -> int:
        return int(self._index[0][:, STATES].sum())

    @property
    def key_range(self) -> tuple[int, int]:
        """As `StateTable.key_range`."""
        pieces = self._index[0]
        return int(pieces[0, FIRST_KEY]), int(pieces[-1, LAST_KEY])

    def fill(self, out: Array, keys: Array, ends: Array, look_back: Array, until: float) -> None:
        """As `StateTable.fill`."""
        pieces, columns = self._index
        packed_search.fill(self.words, pieces, columns, out, keys, ends, look_back, until)

    def between(self, lowest: int, highest: int) -> StateTable:
        """The keys in this range, both ends included, unpacked."""
        pieces, columns = self._index
        parts = []
        for piece, layout in zip(pieces, columns, strict=True):
            low, high = max(lowest, int(piece[FIRST_KEY])), min(highest, int(piece[LAST_KEY]))
            if low <= high:
                ends = np.uint64(low), np.uint64(high)
                keys, states = packed_search.unpack(self.words, piece, layout, *ends)
                is_first = np.ones(len(keys) + 1, bool)
                is_first[1:-1] = keys[1:] != keys[:-1]
                starts = np.flatnonzero(is_first)
                parts.append(StateTable(keys[starts[:-1]], starts, states).between(low, high))
        return joined(parts or [StateTable.empty(1 + columns.shape[1] - VALUES)])


def pack(tables: Iterable[StateTable], width: int) -> Iterator[Array]:
    """The words of a `PackedTable`, a run at a time, from tables in the order of their keys.

    The words do not depend on where the tables were cut.
    """
    pieces, columns, written = [], [], 0
    for piece in _pieces(tables):
        header, directory, low_bits = _split_keys(piece)
        pieces.append(header)
        for integers, dictionary in [(directory, None), (low_bits, None), *_encoded(piece.states)]:
            bits = int(integers.max()).bit_length()
            words = _bit_packed(integers.astype(np.uint64), bits)
            columns.append([written, bits, written + len(words)])
            for run in (words,) if dictionary is None else (words, dictionary):
                written += len(run)
                yield run
    for index in (pieces, columns, [len(pieces), VALUES + width - 1]):
        yield np.array(index, np.uint64).ravel()


def _pieces(tables: Iterable[StateTable]) -> Iterator[StateTable]:
    """Cut after each key that brings a piece to `PIECE` states."""
    waiting: list[StateTable] = []
    for table in tables:
        while table.size:
            room = PIECE - sum(part.size for part in waiting)
            keys = min(int(np.searchsorted(table.starts, room)), len(table.keys))
            waiting.append(table.take(0, keys))
            table = table.take(keys, len(table.keys))
            if waiting[-1].size >= room:
                yield joined(waiting)
                waiting = []
    if waiting:
        yield joined(waiting)


def _split_keys(piece: StateTable) -> tuple[list[int], Array, Array]:
    """A piece's row in the index, its directory, and the low bits of each state's key."""
    first, last = int(piece.keys[0]), int(piece.keys[-1])
    offsets = np.repeat(piece.keys - piece.keys[0], np.diff(piece.starts))
    shift = max((last - first).bit_length() - max(piece.size // BUCKET, 1).bit_length(), 0)
    used = int(np.bitwise_or.reduce(offsets)) | 1 << shift
    zeros = (used & -used).bit_length() - 1  # the trailing bits that are 0 in every offset
    sizes = np.bincount((offsets >> np.uint64(shift)).astype(np.int64))
    low_bits = (offsets & np.uint64((1 << shift) - 1)) >> np.uint64(zeros)
    return [first, last, shift, zeros, piece.size], np.append(0, np.cumsum(sizes)), low_bits


def _encoded(states: Array) -> Iterator[tuple[Array, Array | None]]:
    """The columns from `TIMES` on, each with its dictionary. Floats are compared by their bits."""
    times, rest = states.view(np.uint64)[:, :1], states.view(np.uint64)[:, 1:]
    yield _dictionary_encoded(times)
    indices, patterns = _dictionary_encoded(np.where(rest == times, OWN_TIME, rest))
    yield indices, None
    for values in patterns.reshape(-1, rest.shape[1]).T:
        yield _dictionary_encoded(values[:, None])


def _dictionary_encoded(rows: Array) -> tuple[Array, Array]:
    """Each row's index among the distinct rows, and the words of those."""
    kind = pa.uint64() if rows.shape[1] == 1 else pa.binary(8 * rows.shape[1])
    buffers = [None, pa.py_buffer(np.ascontiguousarray(rows))]
    encoded = pa.Array.from_buffers(kind, len(rows), buffers).dictionary_encode()
    size = len(encoded.dictionary) * rows.shape[1]
    indices = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(rows))
    return indices, np.frombuffer(encoded.dictionary.buffers()[1], np.uint64, size)


@njit(cache=True, nogil=True)
def _bit_packed(integers: Array, bits: int) -> Array:
    """With a spare word at the end, so that a reader can always take two."""
    words = np.zeros(len(integers) * bits // 64 + 2, np.uint64)
    for index, integer in enumerate(integers):
        word, bit = (index * bits) >> 6, uint64((index * bits) & 63)
        words[word] |= integer << bit
        words[word + 1] |= integer >> uint64(1) >> (uint64(63) - bit)
    return words
