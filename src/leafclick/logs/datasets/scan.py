"""One pass over a dataset's log files: typed, labelled rows in file order, and what was seen."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.columns import absent_columns
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import Counts, count_days, weights_and_clicks
from leafclick.logs.datasets.files import log_files
from leafclick.logs.datasets.labels import LabelledReader
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.parts import Part
from leafclick.logs.io.times import local_days
from leafclick.schema import TIME, InputError

log = logging.getLogger(__name__)
_PROGRESS_ROWS = 2_000_000


class Scan:
    """Iterate once for pairs of raw and typed rows. The counts are then complete.

    Or scan each `Part` of the files by itself, and add the scans up in order with `extend`.
    """

    def __init__(self, dataset: Dataset, part: Part | None = None, before: int = 0) -> None:
        self.dataset = dataset
        self.files, self._span = part or Part(log_files(dataset))
        self._absent = list(dataset.features)  # from every file so far
        self._raw_rows: Counter[str] = Counter()  # of each file
        self.reader = LabelledReader(dataset, training=True, before=before)
        self.total = Counts()
        self.days: dict[date, Counts] = {}
        self.empty_rows = self.outside_dates = 0
        self.missing = dict.fromkeys(dataset.meaning.features, 0)
        self.unmatched = {side.file: 0 for side in dataset.side_tables}
        self.in_order = True
        self._earliest, self._latest = np.iinfo(np.int64).max, np.iinfo(np.int64).min

    @property
    def rows(self) -> int:
        return self.total.rows

    def __iter__(self) -> Iterator[tuple[Batch, pa.Table]]:
        return self.read(load_side_tables(self.dataset))

    def read(self, side_tables: Sequence[SideStore]) -> Iterator[tuple[Batch, pa.Table]]:
        for path in self.files:
            for batch in file_batches(path, self.dataset.read, span=self._span):
                self._raw_rows[batch.source] += len(batch)
                batch = batch.without_empty_rows()
                self.empty_rows += batch.empty
                if len(batch):
                    yield self._take(batch, side_tables)

    def extend(self, later: "Scan") -> None:
        self.reader.extend(later.reader, self._raw_rows)
        self.total.add(later.total.rows, later.total.impressions, later.total.clicks)
        for day, counts in later.days.items():
            first = counts.first and counts.first.after(self._raw_rows)
            total = self.days.setdefault(day, Counts(first=first))
            total.add(counts.rows, counts.impressions, counts.clicks)
        self._raw_rows.update(later._raw_rows)
        self._absent = [name for name in self._absent if name in later._absent]
        self.empty_rows += later.empty_rows
        self.outside_dates += later.outside_dates
        self.missing = {name: n + later.missing[name] for name, n in self.missing.items()}
        self.unmatched = {file: n + later.unmatched[file] for file, n in self.unmatched.items()}
        follows = self.dataset.time is None or self._latest <= later._earliest
        self.in_order &= later.in_order and bool(follows)
        self._earliest = min(self._earliest, later._earliest)
        self._latest = max(self._latest, later._latest)

    def _take(self, batch: Batch, side_tables: Sequence[SideStore]) -> tuple[Batch, pa.Table]:
        absent = absent_columns(batch, self.dataset, side_tables)
        self._absent = [name for name in self._absent if name in absent]
        batch, table, unmatched = self.reader.read(batch, side_tables)
        if (inside := self._inside_dates(table)) is not None:
            self.outside_dates += inside.false_count
            batch, table = batch.take(pc.indices_nonzero(inside)), table.filter(inside)
            unmatched = {side: keys.filter(inside) for side, keys in unmatched.items()}
        for side, keys in unmatched.items():
            self.unmatched[side.file] += len(keys) - keys.null_count
        self._count(batch, table)
        return batch, table

    def _inside_dates(self, table: pa.Table) -> pa.BooleanArray | None:
        time = self.dataset.time
        if time is None or not (time.first_day or time.last_day or time.skip_days):
            return None
        days = local_days(values.plain(table[TIME]), time.zone)
        first, last = time.first_day or days, time.last_day or days
        skipped = pc.is_in(days, pa.array(time.skip_days, pa.date32()))
        return pc.and_not(
            pc.and_(pc.greater_equal(days, first), pc.less_equal(days, last)), skipped
        )

    def _count(self, batch: Batch, table: pa.Table) -> None:
        times = table[TIME].to_numpy()
        self.in_order &= bool((times >= np.append(self._latest, times[:-1])).all())
        self._earliest = times.min(initial=self._earliest)
        self._latest = times.max(initial=self._latest)
        weights, clicks = weights_and_clicks(table)
        self.total.add(len(table), weights.sum(), clicks.sum())
        for name in self.missing:
            self.missing[name] += table[name].null_count
        if self.dataset.time:
            count_days(self.days, batch, table, self.dataset.time.zone)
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
        if self.rows == 0 and self.reader.warnings():
            raise InputError(f"{source} has no impressions. {' '.join(self.reader.warnings())}")
        if self.rows == 0:
            raise InputError(f"{source} has no rows. Export it again.")
        if self._absent:
            raise InputError(
                f"{source} has no column {self._absent[0]!r}. Add it, or correct its name."
            )
        if (clicks := self.total.clicks) in (0, self.total.impressions):
            raise InputError(
                f"{source}, column {self.dataset.label!r}: {'every' if clicks else 'no'} row "
                "is a click. A model needs impressions of both kinds; check that this is the label."
            )
