"""A row's features as one string of bytes, which a kernel can read without Python's help.

A number is its 8 bytes, and NaN if it is missing. A category is its UTF-8 and then the byte 255,
which UTF-8 never has; a missing one is empty.
"""

import math
import struct
from array import array
from collections.abc import Callable, Mapping, Sequence
from sys import getsizeof
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.known import KnownCategories
from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.datasets.sides.store import END
from leafclick.logs.io import cells, values
from leafclick.logs.io.frames import EXACT
from leafclick.schema import TEXT_ROLES

Packer = Callable[[Any], bytes]  # from one cell of a row, to the features that it gives
CACHED = 8192  # values of each column
LARGEST_CACHED = 10_000  # bytes of one value, or a server's clients could fill its memory
pack_number = struct.Struct("d").pack


class Memory(dict):
    """The recent results of a function of one plain value, since most values recur.

    It is several times as quick as `lru_cache`, but takes 1, 1.0 and True for one value.
    """

    def __init__(self, function: Callable[[Any], Any], size: int = CACHED) -> None:
        self._function, self._size = function, size

    def __missing__(self, cell: Any) -> Any:
        result = self._function(cell)
        if _can_keep(cell):
            if len(self) >= self._size:
                self.clear()
            self[cell] = result
        return result


def _can_keep(cell: Any) -> bool:
    if type(cell) in (int, float):
        return abs(cell) <= EXACT  # and so not NaN
    size = sum(map(getsizeof, cell)) if type(cell) is tuple else getsizeof(cell)
    return size <= LARGEST_CACHED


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
        if features[name] in TEXT_ROLES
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


def packed_column(role: ColumnRole, column: pa.ChunkedArray) -> pa.Array:
    """The packed features of each value that the role has read."""
    parts = [pa.repeat(b"", len(column))]
    for feature in map(values.plain, role.to_features(values.plain(column))):
        if pa.types.is_floating(feature.type):
            parts.append(feature.fill_null(math.nan).view(pa.binary(8)).cast(pa.binary()))
        else:
            parts += [feature.cast(pa.binary()).fill_null(b""), END]
    return pc.binary_join_element_wise(*parts, b"").cast(pa.large_binary())
