"""A row's features as one string of bytes, which a kernel can read without Python's help.

A number is its 8 bytes, and NaN if it is missing. A category is its UTF-8 and then the byte 255,
which UTF-8 never has; a missing one is empty.
"""

import math
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.known import KnownCategories
from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.io import cells, values
from leafclick.logs.io.frames import EXACT

Packer = Callable[[Any], bytes]  # from one cell of a row, to the features that it gives
END = b"\xff"
CACHED = 8192  # values of each column
_BLOCK = 16_384  # rows of a side table that are packed together, when one of them is first needed
_LANDMARKS = 65_536  # of a side table's keys are kept in a list, which is quick to search
pack_number = struct.Struct("d").pack


class Memory(dict):
    """The recent results of a function of one plain value, since most values recur.

    It is several times as quick as `lru_cache`, but takes 1, 1.0 and True for one value.
    """

    def __init__(self, function: Callable[[Any], Any], size: int = CACHED) -> None:
        self._function, self._size = function, size

    def __missing__(self, cell: Any) -> Any:
        result = self._function(cell)
        if type(cell) not in (int, float) or abs(cell) <= EXACT:  # and so not NaN
            if len(self) >= self._size:
                self.clear()
            self[cell] = result
        return result


def category_packer(known: KnownCategories | None) -> Packer:
    def pack(category: str | None) -> bytes:
        if category and known and known.meant_by(category):
            raise cells.Unusual  # for the general path to warn of
        return category.encode() + END if category else END

    return pack


def cell_packer(role: ColumnRole, known: Mapping[str, KnownCategories]) -> Packer:
    read, features = role.read_cell, role.features()
    categories = {
        at: category_packer(known.get(name))
        for at, name in enumerate(features)
        if features[name] == "categorical"
    }
    only: Packer = categories.get(0, pack_number)

    def pack_one(cell: Any) -> bytes:
        return only(read(cell)[0])

    def pack_several(cell: Any) -> bytes:
        """The numbers between two categories are packed at once."""
        found: Sequence[Any] = read(cell)
        assert len(found) == len(features)  # the kernel that unpacks them does not check
        packed, start = b"", 0
        for at, pack_category in categories.items():
            packed += array("d", found[start:at]).tobytes() + pack_category(found[at])
            start = at + 1
        return packed + array("d", found[start:]).tobytes()

    pack = pack_one if len(features) == 1 else pack_several
    memory = Memory(pack)

    def pack_list(cell: Any) -> bytes:
        if type(cell) is not list:
            return memory[cell]
        return memory[tuple(cell)] if {str, int}.issuperset(map(type, cell)) else pack(cell)

    return pack_list if role.holds_lists else memory.__getitem__


def side_packer(table: pa.Table, roles: Sequence[ColumnRole]) -> Packer:
    """From a side table's key to the features of these of its columns."""
    keys = _Texts(table.column(0))
    stride = len(keys) // _LANDMARKS + 1
    landmarks = [keys[row] for row in range(0, len(keys), stride)]
    unmatched = _packed_rows(table.take(pa.nulls(1, pa.int64())), roles)[0]

    @cache
    def block(number: int) -> _Texts:
        return _packed_rows(table.slice(number * _BLOCK, _BLOCK), roles)

    def pack(cell: Any) -> bytes:
        key = (cells.category(cell) or "").encode()
        nearest = bisect_right(landmarks, key) - 1
        if nearest < 0:
            return unmatched
        row = nearest * stride
        if landmarks[nearest] != key:
            row = bisect_left(keys, key, row + 1, min(row + stride, len(keys)))
            if row == len(keys) or keys[row] != key:
                return unmatched
        return block(row // _BLOCK)[row % _BLOCK]

    return Memory(pack, 8 * CACHED).__getitem__


def _packed_rows(table: pa.Table, roles: Sequence[ColumnRole]) -> "_Texts":
    parts = []
    for role in roles:
        for feature in map(values.plain, role.to_features(values.plain(table[role.name]))):
            if pa.types.is_floating(feature.type):
                numbers = feature.fill_null(math.nan)
                parts.append(numbers.view(pa.binary(8)).cast(pa.binary()))
            else:
                parts += [feature.cast(pa.binary()).fill_null(b""), END]
    return _Texts(pc.binary_join_element_wise(*parts, b""))


class _Texts:
    """An Arrow column as a sequence of bytes. Arrow's own scalars take ten times as long."""

    def __init__(self, column: pa.Array | pa.ChunkedArray) -> None:
        column = values.plain(column.cast(pa.large_binary()))
        _, offsets, data = column.buffers()
        self._offsets = memoryview(offsets).cast("q")[column.offset :]
        self._data, self._length = memoryview(data or b""), len(column)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> bytes:
        return self._data[self._offsets[row] : self._offsets[row + 1]].tobytes()
