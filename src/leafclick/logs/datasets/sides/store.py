"""A side table's typed rows.

Like a history's store, it is a stack of *tiers* that never change. Adding rows puts a tier on top,
and tiers of like size are merged. So the cost of adding follows what is added, and the versions of
a model share the large tiers. A tier is searched as it is saved, with no index to build.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists, values
from leafclick.schema import Array

KEY, VALID_FROM = "@key", "@valid_from"
PACKED = "@packed"  # a list of each column's features, as `logs/requests/sides.py` packs them
ALWAYS = np.iinfo(np.int64).min  # the VALID_FROM of every row, in a table that declares none
END = b"\xff"  # a byte that UTF-8 never has
NO_ROW = -1
GROWTH = 8  # a tier is merged into the one below, unless that has over this many times its rows
SMALL = 4096  # rows. A tier with fewer is always merged, since a search visits every tier.


@dataclass(frozen=True)
class Tier:
    """KEY, VALID_FROM, and what each column's role has read. The rows are sorted by the first two,
    which no two rows share."""

    rows: pa.Table
    digest: str | None = None  # of the file that it was loaded from

    @cached_property
    def searched(self) -> tuple[Array, Array, Array]:
        """The keys' offsets and bytes, and the times. Nothing is copied."""
        keys, times = values.plain(self.rows[KEY]), values.plain(self.rows[VALID_FROM])
        return (
            _view(keys.buffers()[1], np.int32)[keys.offset :],
            _view(keys.buffers()[2], np.uint8),
            _view(times.buffers()[1], np.int64)[times.offset :][: len(times)],
        )

    @cached_property
    def gathered(self) -> tuple[Array, Array, Array]:
        """PACKED as a (rows, columns) matrix of indices, and its dictionary's offsets and bytes."""
        encoded = values.plain(self.rows[PACKED]).flatten()
        indices = _view(encoded.indices.buffers()[1], np.int32)[encoded.offset :][: len(encoded)]
        _, offsets, data = encoded.dictionary.buffers()
        return (
            indices.reshape(len(self.rows), len(encoded) // max(len(self.rows), 1)),
            _view(offsets, np.int64)[encoded.dictionary.offset :],
            _view(data, np.uint8),
        )


@dataclass(frozen=True)
class SideStore:
    """Rows are numbered through all the tiers, from the lowest."""

    tiers: tuple[Tier, ...]  # the oldest first. There is always one, though it may be empty.

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """For rows that are sorted as a tier's are. They may lack VALID_FROM."""
        if VALID_FROM not in rows.column_names:
            rows = rows.add_column(1, VALID_FROM, pa.repeat(ALWAYS, len(rows)))
        return cls((Tier(rows.combine_chunks()),))

    @cached_property
    def columns(self) -> list[str]:
        """Those of the dataset that the table has."""
        names = self.tiers[0].rows.column_names
        return [n for n in names if n not in (KEY, VALID_FROM, PACKED)]

    @cached_property
    def starts(self) -> list[int]:
        """The number of each tier's first row, and then the count of all the rows."""
        return [0, *accumulate(len(tier.rows) for tier in self.tiers)]

    def column(self, name: str) -> pa.ChunkedArray:
        """Every value that is stored, those of replaced rows included."""
        return pa.concat_tables(tier.rows.select([name]) for tier in self.tiers)[name]

    def find(self, keys: pa.Array, times: Array) -> Array:
        """The number of the row that is in force for each key at its time, or NO_ROW."""
        ended = pc.binary_join_element_wise(keys.cast(pa.binary()).fill_null(b""), END, b"")
        return self.find_packed(ended.buffers()[2], times)

    def find_packed(self, keys: bytes | pa.Buffer, times: Array | list[int]) -> Array:
        """The same, for keys in UTF-8 that each end with END."""
        from leafclick.logs.datasets.sides.search import search  # numba is slow to import

        wanted, moments = _view(keys, np.uint8), np.array(times, np.int64)
        found = np.full((len(moments), 2), NO_ROW)
        for tier, start in zip(self.tiers, self.starts, strict=False):
            search(*tier.searched, start, wanted, moments, found)
        return found[:, 0].copy()

    def packed(self, numbers: Array, columns: Array) -> list[bytes | None]:
        """The packed features of each numbered row, for these indices into `columns`."""
        from leafclick.logs.datasets.sides.search import gather  # numba is slow to import

        found: list[bytes | None] = [None] * len(numbers)
        for tier, first_row in zip(self.tiers, self.starts, strict=False):
            gathered, spans = gather(*tier.gathered, first_row, numbers, columns)
            data = gathered.tobytes()
            for at, start, stop in spans.tolist():
                found[at] = data[start:stop]
        return found

    @cached_property
    def is_packed(self) -> bool:
        """A model's table is, once it has been saved or updated."""
        return all(PACKED in tier.rows.column_names for tier in self.tiers)

    def scores(self, numbers: Array, name: str) -> pa.Array:
        """For each numbered row, the packed score of a text or vector column."""
        distinct, places = np.unique(numbers, return_inverse=True)
        packed = self.packed(distinct, np.array([self.columns.index(name)]))
        no_score = np.float64(np.nan).tobytes()
        scores = np.frombuffer(b"".join(score or no_score for score in packed))[places]
        return pa.array(scores, mask=np.isnan(scores))

    def distinct_rows(self, numbers: Array, names: Sequence[str]) -> tuple[pa.Table, Array]:
        """These columns of the numbered rows, each row once, and where each number's row is among
        them. NO_ROW has a row of nulls."""
        distinct, places = np.unique(numbers, return_inverse=True)
        bounds = np.searchsorted(distinct, self.starts)
        parts = [self.tiers[0].rows.select(names).take(pa.nulls(bounds[0], pa.int64()))]
        for k, tier in enumerate(self.tiers):
            own = distinct[bounds[k] : bounds[k + 1]] - self.starts[k]
            parts.append(tier.rows.select(names).take(own))
        return pa.concat_tables(parts), places

    def including(self, rows: pa.Table) -> Self:
        """With these rows, which are as a tier's, in place of any with their key and time."""
        if not len(rows):
            return self
        below = list(self.tiers)
        while below and len(below[-1].rows) <= max(GROWTH * len(rows), SMALL):
            rows = _merged([below.pop().rows, rows])
        return type(self)((*below, Tier(rows.combine_chunks())))

    def whole(self) -> pa.Table:
        """The rows of all the tiers, as one tier would hold them."""
        tables = [tier.rows for tier in self.tiers]
        return _merged(tables) if len(tables) > 1 else tables[0]


def in_order(rows: pa.Table) -> tuple[pa.Table, Array]:
    """The rows sorted by key and time, and which of them share both with the next."""
    rows = rows.sort_by([(KEY, "ascending"), (VALID_FROM, "ascending")])
    is_repeated = np.zeros(len(rows), bool)
    same_key, same_time = (pc.equal(rows[n][:-1], rows[n][1:]) for n in (KEY, VALID_FROM))
    is_repeated[:-1] = pc.and_(same_key, same_time).to_numpy()
    return rows, is_repeated


def _merged(oldest_first: Sequence[pa.Table]) -> pa.Table:
    rows, is_replaced = in_order(pa.concat_tables(oldest_first))
    rows = rows.filter(~is_replaced)
    if PACKED not in rows.column_names:
        return rows
    packed = values.plain(rows[PACKED])
    cells = values.plain(packed.flatten())  # to encode again, without the values that are gone
    return rows.drop_columns(PACKED).append_column(
        PACKED, lists.from_items(cells.dictionary_encode(), lists.lengths(packed))
    )


def _view(buffer: bytes | pa.Buffer | None, dtype: type) -> Array:
    return np.frombuffer(memoryview(buffer or b"").toreadonly(), dtype)
