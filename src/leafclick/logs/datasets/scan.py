"""One pass over a dataset's log files: typed, labelled rows in file order, and what was seen."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.columns import load_side_tables
from leafclick.logs.datasets.dataset import Dataset, log_files
from leafclick.logs.datasets.labels import LabelledReader
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.times import local_days
from leafclick.schema import LABEL, TIME, WEIGHT, InputError

log = logging.getLogger(__name__)
_PROGRESS_ROWS = 2_000_000


@dataclass
class Counts:
    rows: int = 0
    impressions: float = 0.0  # weighted, as the clicks are
    clicks: float = 0.0

    def add(self, rows: int, impressions: float, clicks: float) -> None:
        self.rows += int(rows)
        self.impressions += float(impressions)
        self.clicks += float(clicks)


class Scan:
    """Iterate once for pairs of raw and typed rows. The counts are then complete."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.files: list[Path] = log_files(dataset)
        self.reader = LabelledReader(dataset, load_side_tables(dataset), training=True)
        self.total = Counts()
        self.days: defaultdict[str, Counts] = defaultdict(Counts)
        self.empty_rows = self.outside_dates = 0
        self.missing = dict.fromkeys(dataset.features, 0)
        self.unmatched = {side.file: 0 for side in dataset.side_tables}
        self.in_order = True
        self._latest = np.iinfo(np.int64).min

    @property
    def rows(self) -> int:
        return self.total.rows

    def __iter__(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        for path in self.files:
            for batch in file_batches(path, self.dataset.read):
                batch = batch.without_empty_rows()
                self.empty_rows += batch.empty
                if len(batch):
                    yield self._take(batch)

    def _take(self, batch: Batch) -> tuple[pa.Table, pa.Table]:
        batch, table, unmatched = self.reader.read(batch)
        raw = batch.table
        if (inside := self._inside_dates(table)) is not None:
            self.outside_dates += inside.false_count
            raw, table = raw.filter(inside), table.filter(inside)
            unmatched = {file: rows.filter(inside) for file, rows in unmatched.items()}
        for file, rows in unmatched.items():
            self.unmatched[file] += rows.true_count
        self._count(table)
        return raw, table

    def _inside_dates(self, table: pa.Table) -> pa.BooleanArray | None:
        clock = self.dataset.time
        if clock is None or not (clock.first_day or clock.last_day):
            return None
        days = local_days(values.plain(table[TIME]), clock.zone)
        first, last = clock.first_day or days, clock.last_day or days
        return pc.and_(pc.greater_equal(days, first), pc.less_equal(days, last))

    def _count(self, table: pa.Table) -> None:
        times = table[TIME].to_numpy()
        self.in_order &= bool((times >= np.append(self._latest, times[:-1])).all())
        self._latest = times.max(initial=self._latest)
        weights = table[WEIGHT].to_numpy() if self.dataset.weighted else np.ones(len(table))
        clicks = weights * table[LABEL].to_numpy()
        self.total.add(len(table), weights.sum(), clicks.sum())
        for name in self.missing:
            self.missing[name] += table[name].null_count
        if self.dataset.time:
            days = local_days(pa.array(times), self.dataset.time.zone).dictionary_encode()
            sums = [np.bincount(days.indices.to_numpy(), of) for of in (None, weights, clicks)]
            for day, *counts in zip(days.dictionary.to_pylist(), *sums, strict=True):
                self.days[day.isoformat()].add(*counts)
        if self.rows % _PROGRESS_ROWS < len(table) < self.rows:
            log.info("Read %s rows", f"{self.rows:,}")

    def check(self) -> None:
        """Refuse a log that no model can learn from."""
        self.reader.check()
        source = ", ".join(map(str, self.files[:3])) + (", ..." if len(self.files) > 3 else "")
        if self.rows == 0 and self.outside_dates:
            raise InputError(
                f"{source}: all {self.outside_dates:,} rows are outside time.first_day and "
                "time.last_day. Widen that range, or check time.format."
            )
        if self.rows == 0:
            raise InputError(f"{source} has no rows. Export it again.")
        if (clicks := self.total.clicks) in (0, self.total.impressions):
            raise InputError(
                f"{source}, column {self.dataset.label!r}: {'every' if clicks else 'no'} row "
                "is a click. A model needs impressions of both kinds; check that this is the label."
            )
