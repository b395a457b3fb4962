"""The rows that a model keeps, so that a late row can take its place among them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from leafclick.features.history import History
from leafclick.logs.datasets.arrivals import with_column
from leafclick.model.updates.identity import name_slates
from leafclick.schema import LABEL, OWN, ROW_ID, SIDE_KEY, SLATE, TIME, WEIGHT, Array
from leafclick.storage import read_bytes, read_json, write_json

STATUS = "@status"
CURRENT = 0
REPLACED = 1  # by a revision. It is kept so that, if it is sent again, it is known for a repeat.
UNCONFIRMED = 2  # current, but a catch-up has not come to it yet: see `RecentRows.unconfirmed`
SETTINGS, ROWS = "recent.json", "recent.parquet"


@dataclass(frozen=True)
class RecentRows:
    """Every row from the time `since` on that the model has been given, typed and in time order.

    Those up to the history's `latest` are learnt. Any later ones are strays, which wait.
    """

    since: int  # an earlier row is too late
    # Scoring never needs the rows, so a loaded model holds them as Parquet until an update does.
    stored: pa.Table | pa.Buffer | None = None
    # A model that kept no rows may have learnt some at the time `since` itself. The history cannot
    # be rewound past those, so rows at that time are known only by these fingerprints.
    edge: Array = field(default_factory=partial(np.empty, 0, np.uint64))
    has_edge: bool = False

    @classmethod
    def none_kept(cls, history: History) -> Self:
        """For a model of an earlier release, or one from the live trainer."""
        if history.as_of > history.latest:
            return cls(history.as_of)
        return cls(history.as_of, edge=history.latest_rows, has_edge=True)

    @classmethod
    def of_log(
        cls,
        log: Path,
        history: History,
        joined: Collection[str],
        scored: Callable[[pa.Table], pa.Table],
    ) -> Self | None:
        """For a history that the pipeline has saved, the last rows of its typed log. `scored` puts
        in the scores of their texts and vectors."""
        from leafclick.logs.datasets.ingested import Column, read_rows  # scoring needs no Parquet

        if history.schema.timezone is None or history.as_of == history.latest:
            return None  # in the second case, the test rows start among rows of one time
        times, since = Column(log, TIME), history.latest - history.lateness
        table = read_rows(
            log, slice(bisect_left(times, since), bisect_right(times, history.latest))
        )
        learnt = [LABEL, TIME, WEIGHT, SLATE, ROW_ID, *history.schema.roles]
        names = [n for n in table.column_names if n in learnt or n.startswith((SIDE_KEY, OWN))]
        table = name_slates(scored(table.select(names)), np.zeros(len(table), np.int32), joined)
        return cls(since, with_status(table, CURRENT))

    @cached_property
    def rows(self) -> pa.Table | None:
        if not isinstance(self.stored, pa.Buffer):
            return self.stored
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(self.stored)).read(use_threads=False)

    def moved_to(self, since: int, rows: pa.Table | None) -> Self:
        """With these rows, less those that a later `since` leaves behind."""
        if since <= self.since:
            return replace(self, stored=rows)
        if rows is not None:
            rows = rows[int(np.searchsorted(rows[TIME].to_numpy(), since)) :]
        return type(self)(since, rows)

    def unconfirmed(self) -> Self:
        """Before a catch-up. It sends each version of a row in turn, and these rows may be the last
        versions already. If an earlier one replaces such a row, the row must not be remembered as
        a repeat, since its own turn is still to come."""
        if self.rows is None:
            return self
        status = self.rows[STATUS].to_numpy()
        status = np.where(status == CURRENT, UNCONFIRMED, status).astype(np.int8)
        return replace(self, stored=with_column(self.rows, STATUS, pa.array(status)))

    def save(self, folder: Path) -> None:
        import pyarrow.parquet as pq

        edge = np.sort(self.edge).tolist() if self.has_edge else None
        write_json(folder / SETTINGS, {"since": self.since, "edge": edge})
        if isinstance(self.stored, pa.Buffer):
            (folder / ROWS).write_bytes(self.stored)
        elif self.stored is not None:
            pq.write_table(self.stored.combine_chunks(), folder / ROWS, compression="zstd")

    @classmethod
    def load(cls, folder: Path, mapped: bool) -> Self | None:
        if not (folder / SETTINGS).exists():
            return None
        settings = read_json(folder / SETTINGS)
        file = folder / ROWS
        stored = pa.py_buffer(read_bytes(file, mapped)) if file.exists() else None
        edge = np.array(settings["edge"] or [], np.uint64)
        return cls(settings["since"], stored, edge, has_edge=settings["edge"] is not None)


def with_status(table: pa.Table, status: int) -> pa.Table:
    return table.append_column(STATUS, pa.array(np.full(len(table), status, np.int8)))
