"""Slates: rows that were shown together, and so share a time and are never separated."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.checks import ENOUGH
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, shown
from leafclick.logs.io.lists import MAX_ITEMS
from leafclick.schema import HOUR, LABEL, SLATE, TIME, Array, InputError

MAX_SLATE = MAX_ITEMS
TABLE_ROWS = 50_000  # slates are passed on once this many rows have gathered


def slate_ids(batch: Batch, dataset: Dataset, numbers: Array, required: bool = True) -> pa.Array:
    """Each row's slate. A row with no id is a slate of its own, named by its entry of `numbers`."""
    assert dataset.slate
    if batch.has(dataset.slate):
        missing = dataset.role(dataset.slate).missing
        ids = batch.read(dataset.slate, values.categories, missing, dataset.read.decimal)
    elif required and len(batch):
        listed = f" Or list each slate's items in {dataset.shown!r}, like [a, b]." * bool(
            dataset.shown
        )
        raise InputError(
            f"{batch.source} has no column {dataset.slate!r}, which says which rows are shown "
            f"together. Add it, with one id for each slate, or empty for a row shown alone.{listed}"
        )
    else:
        ids = pa.nulls(len(batch), pa.string())
    if len(ids) > MAX_SLATE:
        _limit_size(ids.drop_null(), dataset)
    if ids.null_count:
        own = pc.binary_join_element_wise("@", pa.array(numbers + 1).cast(pa.string()), "")
        ids = pc.coalesce(ids, own)
    return ids


def _limit_size(ids: pa.Array | pa.ChunkedArray, dataset: Dataset) -> None:
    counts = ids.value_counts()
    if large := counts.filter(pc.greater(counts.field("counts"), MAX_SLATE)):
        raise InputError(
            f"Column {dataset.slate!r}: {shown(large[0]['values'].as_py())} is on more than "
            f"{MAX_SLATE:,} rows, the limit for a slate. Name a column with one id for each page "
            "view; or, if this value is a placeholder, list it under missing_in."
        )


def _codes(table: pa.Table) -> Array:
    """The slates, numbered in the order in which they first appear."""
    return values.plain(table[SLATE]).dictionary_encode().indices.to_numpy()


def _earliest(times: Array, codes: Array) -> Array:
    earliest = np.full(codes.max(initial=-1) + 1, np.iinfo(np.int64).max)
    np.minimum.at(earliest, codes, times)
    return earliest


def with_slate_times(table: pa.Table) -> pa.Table:
    """Give each row the earliest time of its slate."""
    if not {SLATE, TIME} <= set(table.column_names):
        return table
    codes = _codes(table)
    times = _earliest(table[TIME].to_numpy(), codes)[codes]
    return table.set_column(table.column_names.index(TIME), TIME, pa.array(times))


def with_checked_times(
    tables: Iterable[pa.Table], dataset: Dataset, fewest: float = ENOUGH
) -> Iterator[pa.Table]:
    """`with_slate_times` for the tables that a saved model is given, with training's warnings."""
    counts = SlateCounts(dataset)
    for table in tables:
        if dataset.slate:
            counts.add(table)
        yield with_slate_times(table)
    for warning in counts.warnings(fewest):
        warnings.warn(warning, stacklevel=2)


def in_time_order(table: pa.Table) -> pa.Table:
    """Sort in memory as `external_sort` does on disk."""
    table = with_slate_times(table)
    ties = [_codes(table)] if SLATE in table.column_names else []
    return table.take(np.lexsort([*ties, table[TIME].to_numpy()]))


def slate_starts(ids: pa.Array | pa.ChunkedArray) -> Array:
    """The first row of each run of equal ids."""
    changes = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
    return np.flatnonzero(np.r_[len(ids) > 0, changes])


def whole_slates(tables: Iterable[pa.Table], dataset: Dataset) -> Iterator[pa.Table]:
    """The same rows, in tables that end only where the slate changes."""
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        if len(waiting) > TABLE_ROWS:
            _limit_size(waiting[SLATE], dataset)
            last = slate_starts(waiting[SLATE])[-1]
            yield waiting[:last]
            waiting = waiting[last:]
    if waiting is not None:
        _limit_size(waiting[SLATE], dataset)
        yield waiting


def refuse_scattered(tables: Iterable[pa.Table], source: str, column: str) -> Iterator[pa.Table]:
    """Pass the tables on, unless a slate is in two of them. This keeps 8 bytes for each slate."""
    seen = np.array([np.iinfo(np.int64).max])
    for table in tables:
        ids = table[SLATE].unique().to_pylist()
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
        if (again := seen[np.searchsorted(seen, hashes)] == hashes).any():
            raise InputError(
                f"{source}, column {column!r}: the rows of the slate {shown(ids[again.argmax()])} "
                f"are not adjacent, as they must be in a file of over {TABLE_ROWS:,} rows. "
                "Sort the file by that column."
            )
        hashes.sort()
        seen = np.insert(seen, np.searchsorted(seen, hashes), hashes)
        yield table


class SlateCounts:
    """What the slates of a log are like."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.slates = self.largest = self.clicked = self.long = 0

    def observe(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Count rows whose slates are adjacent, and pass them on with their slates' times."""
        for table in whole_slates(tables, self._dataset):
            self.add(table)
            yield with_slate_times(table)

    def add(self, table: pa.Table) -> None:
        """Count whole slates."""
        codes = _codes(table)
        sizes = np.bincount(codes)
        self.slates += len(sizes)
        self.largest = max(self.largest, int(sizes.max(initial=0)))
        if LABEL in table.column_names:
            self.clicked += int(np.count_nonzero(np.bincount(codes, table[LABEL].to_numpy())))
        if TIME in table.column_names:
            times = table[TIME].to_numpy()
            self.long += len(np.unique(codes[times - _earliest(times, codes)[codes] > HOUR]))

    def warnings(self, fewest: float = 1) -> list[str]:
        """It takes `fewest` slates to make anything of what they all have in common."""
        name, found = self._dataset.slate, []
        if self.long and self._dataset.time:
            found.append(
                f"{self.long:,} of {self.slates:,} slates span more than an hour, and all of a "
                f"slate's rows take its earliest time. Check that {name!r} names one page view."
            )
        if self.clicked == self.slates >= fewest and not self._dataset.impressions:
            found.append(
                "Every slate has a click, so the log seems to leave out page views without one. "
                "Probabilities will be too high for all traffic; rankings within slates hold."
            )
        if self.largest == 1 and self.slates >= fewest:
            found.append(f"Every slate has one row. Check that {name!r} names a page view.")
        return found
