"""A request's features from a side table.

Each row of a table is packed once, and a saved model keeps those bytes. So a request costs a search
and a copy however large the table is, and a process has nothing to prepare.
"""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.sides.store import END, PACKED, SideStore, Tier
from leafclick.logs.io import cells, lists, values
from leafclick.logs.requests.packing import CACHED, packed_column
from leafclick.storage import chunks

_UNKNOWN = object()  # what a key that has not been looked up yet gives


def with_packed_rows(rows: pa.Table, dataset: Dataset) -> pa.Table:
    """A side table's rows, with the features of each column for this dataset's model."""
    if PACKED in rows.column_names:
        return rows
    names = SideStore((Tier(rows),)).columns
    indices = np.empty((len(rows), len(names)), np.int32)
    distinct: list[pa.Array] = []  # the values of each column
    for at, name in enumerate(names):
        role = dataset.role(name)
        parts = [packed_column(role, rows[name][part]) for part in chunks(len(rows))]
        encoded = values.plain(pa.chunked_array(parts, pa.large_binary())).dictionary_encode()
        indices[:, at] = encoded.indices.to_numpy() + sum(len(earlier) for earlier in distinct)
        distinct.append(encoded.dictionary)
    dictionary = values.plain(pa.chunked_array(distinct, pa.large_binary()))
    packed = pa.DictionaryArray.from_arrays(indices.ravel(), dictionary)
    return rows.append_column(PACKED, lists.from_items(packed, np.full(len(rows), len(names))))


def packed_store(store: SideStore, dataset: Dataset) -> SideStore:
    """The table with every tier packed. One that was loaded from a model is packed already."""
    tiers = []
    for tier in store.tiers:
        rows = with_packed_rows(tier.rows, dataset)
        tiers.append(tier if rows is tier.rows else Tier(rows))
    return SideStore(tuple(tiers))


def pack_key(cell: Any) -> bytes:
    return (cells.category(cell) or "").encode()


class Lookup:
    """From keys to the packed features of some columns of one table."""

    def __init__(
        self, side: SideTable, store: SideStore, dataset: Dataset, names: Sequence[str]
    ) -> None:
        self._store, self._is_timed = store, side.valid_from is not None
        self._columns = np.array([store.columns.index(name) for name in names], np.int64)
        self._recent: dict[bytes, bytes | None] = {}
        no_row = store.tiers[0].rows.select(names).take(pa.nulls(1, pa.int64()))
        self.unmatched = b"".join(
            packed_column(dataset.role(name), no_row[name])[0].as_py() for name in names
        )

    def find(self, keys: list[bytes], times: list[int] | None) -> list[bytes | None]:
        """None for a key that the table lacks."""
        if self._is_timed and times:
            return self._search(keys, times)
        found: list[Any] = list(map(self._recent.get, keys, repeat(_UNKNOWN)))
        if _UNKNOWN in found:
            found = self._search(keys, [0] * len(keys))
            if len(self._recent) > CACHED:
                self._recent.clear()
            self._recent.update(zip(keys, found, strict=True))
        return found

    def _search(self, keys: list[bytes], times: list[int]) -> list[bytes | None]:
        numbers = self._store.find_packed(END.join(keys) + END, times)
        return self._store.packed(numbers, self._columns)


class Carried(NamedTuple):
    """A column of the table that the request has too."""

    step: int  # which of a row's cells it is
    lookup: Lookup


class SideStep(NamedTuple):
    """Completes a request's packed cells from one table."""

    side: SideTable
    key_step: int  # which of a row's cells is the key
    absent: Lookup | None  # of the columns that no row carries
    carried: Sequence[Carried]

    def fill(
        self, parts: list[bytes], cells: list[Any], width: int, times: list[int] | None
    ) -> list[bytes]:
        """`parts` has the bytes of each cell, `width` to a row. The key's become the features of
        the absent columns, and a blank cell's the table's value. Returns the missing keys."""
        keys = parts[self.key_step :: width]
        found_nothing = self._fill_blanks(parts, cells, width, keys, times)
        if not self.absent:  # a row that has a value of its own then needs no match
            parts[self.key_step :: width] = [b""] * len(keys)
            return [key for key in compress(keys, found_nothing) if key]
        found = self.absent.find(keys, times)
        parts[self.key_step :: width] = [row or self.absent.unmatched for row in found]
        if None not in found:
            return []
        return [key for key, row in zip(keys, found, strict=True) if key and row is None]

    def _fill_blanks(
        self,
        parts: list[bytes],
        cells: list[Any],
        width: int,
        keys: list[bytes],
        times: list[int] | None,
    ) -> list[bool]:
        """Returns which rows have neither a match nor any value of their own."""
        found_nothing = [True] * len(keys)
        for step, lookup in self.carried:
            own = parts[step::width]
            blanks = _blanks(cells[step::width], own, lookup.unmatched)
            found = lookup.find(keys, times) if any(blanks) else own
            for row, is_blank in enumerate(blanks):
                found_nothing[row] &= is_blank and found[row] is None
                if is_blank:
                    parts[row * width + step] = found[row] or lookup.unmatched
        return found_nothing


def _blanks(own: list[Any], parts: list[bytes], unmatched: bytes) -> list[bool]:
    """Which cells hold no value. Other spellings of one are left to the general path."""
    blanks = [cell is None or cell != cell or cell in ("", []) for cell in own]
    if any(part == unmatched and not blank for part, blank in zip(parts, blanks, strict=True)):
        raise cells.Unusual
    return blanks
