"""How much the last rows of a typed log owe to a side table that is kept up to date."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.ingested import Column, read_log
from leafclick.logs.datasets.sides.join import key_columns
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.datasets.sides.store import NO_ROW, SideStore
from leafclick.logs.io import values
from leafclick.schema import TIME, Array, Frozen


class Coverage(Frozen, frozen=True):
    """Counts of the last rows, and what a table frozen just before them would do."""

    key: str
    rows: int
    unmatched: int  # they have a key that even the whole table lacks
    # The frozen table would lack their key. Only `valid_from` can tell: without it, these are the
    # rows whose key no earlier row has, as if a key were added when it is first shown.
    missed_if_frozen: int
    outdated_if_frozen: int | None  # it would have an earlier row for their key; None if unknown


def coverage(dataset: Dataset, log: Path, last: slice) -> dict[str, Coverage]:
    """For each side table by name. `last` are rows of the log, after its first."""
    only_keys = dataset.model_copy(update={"columns": {}, "segments": (), "matches": ()})
    tables = zip(dataset.side_tables, load_side_tables(only_keys), strict=True)
    columns = key_columns(dataset)
    return {side.name: _count(side, store, log, columns[side.key], last) for side, store in tables}


def _count(side: SideTable, store: SideStore, log: Path, column: str, last: slice) -> Coverage:
    frozen_at = Column(log, TIME)[last.start - 1]
    was_shown = np.zeros(store.starts[-1] + 1, bool)  # NO_ROW has the last place
    if not side.valid_from:
        for _, in_force in _matches(store, log, column, slice(0, last.start)):
            was_shown[in_force] = True
    unmatched = missed = outdated = 0
    for keys, in_force in _matches(store, log, column, last):
        if side.valid_from:
            frozen = store.find(keys, np.full(len(keys), frozen_at))
        else:
            frozen = np.where(was_shown[in_force], in_force, NO_ROW)
        differs = frozen != in_force
        unmatched += int((in_force == NO_ROW).sum()) - keys.null_count
        missed += int((differs & (frozen == NO_ROW)).sum())
        outdated += int((differs & (frozen != NO_ROW)).sum())
    return Coverage(
        key=side.key,
        rows=last.stop - last.start,
        unmatched=unmatched,
        missed_if_frozen=missed,
        outdated_if_frozen=outdated if side.valid_from else None,
    )


def _matches(
    store: SideStore, log: Path, column: str, rows: slice
) -> Iterator[tuple[pa.Array, Array]]:
    """The keys of these rows of the log, and the table's row that is in force for each."""
    for table in read_log(log, rows, columns=[TIME, column]):
        keys = values.plain(table[column])
        yield keys, store.find(keys, table[TIME].to_numpy())
