"""One pass over a dataset's log files: typed, labelled rows in file order, and what was seen."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset, log_files
from leafclick.logs.datasets.rows import load_side_tables, typed
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches
from leafclick.logs.io.times import local_days
from leafclick.schema import LABEL, SECOND, TIME, InputError

log = logging.getLogger(__name__)
_PROGRESS_ROWS = 2_000_000


class Scan:
    """Iterate once for pairs of raw and typed rows. The counts are then complete."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.files: list[Path] = log_files(dataset)
        self.rows = self.clicks = self.empty_rows = self.outside_dates = 0
        self.day_rows: Counter[str] = Counter()
        self.day_clicks: Counter[str] = Counter()
        self.missing = dict.fromkeys(dataset.features, 0)
        self.unmatched = {side.file: 0 for side in dataset.side_tables}
        self.in_order = True
        self._latest = np.iinfo(np.int64).min
        self._first_negative: dict[int, str] = {}

    def __iter__(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        side_tables = load_side_tables(self.dataset)
        for path in self.files:
            for batch in file_batches(path, self.dataset.read):
                batch = batch.without_empty_rows()
                self.empty_rows += batch.empty
                if len(batch):
                    yield self._take(batch, side_tables)

    def _take(self, batch: Batch, side_tables: list[pa.Table]) -> tuple[pa.Table, pa.Table]:
        labels = self._labels(batch)
        columns, unmatched = typed(batch, self.dataset, side_tables)
        order = np.arange(self.rows, self.rows + len(batch)) * SECOND
        raw, table = batch.table, pa.table({LABEL: labels, TIME: order} | columns)
        if (inside := self._inside_dates(table)) is not None:
            self.outside_dates += inside.false_count
            raw, table = raw.filter(inside), table.filter(inside)
            unmatched = {file: rows.filter(inside) for file, rows in unmatched.items()}
        for file, rows in unmatched.items():
            self.unmatched[file] += rows.true_count
        self._count(table)
        return raw, table

    def _labels(self, batch: Batch) -> pa.Array:
        written = batch.read(self.dataset.label, values.labels, self.dataset.read.decimal)
        for negative in {0, -1} - set(self._first_negative):
            if (index := pc.index(written, negative).as_py()) >= 0:
                self._first_negative[negative] = batch.place(index)
        if len(self._first_negative) == 2:
            raise InputError(
                f"The label {self.dataset.label!r} is -1 in {self._first_negative[-1]} and 0 in "
                f"{self._first_negative[0]}. Use one of them for 'no click', on every row."
            )
        return pc.equal(written, 1).cast(pa.int8())

    def _inside_dates(self, table: pa.Table) -> pa.BooleanArray | None:
        clock = self.dataset.time
        if clock is None or not (clock.first_day or clock.last_day):
            return None
        days = local_days(values.plain(table[TIME]), clock.zone)
        first, last = clock.first_day or days, clock.last_day or days
        return pc.and_(pc.greater_equal(days, first), pc.less_equal(days, last))

    def _count(self, table: pa.Table) -> None:
        times, labels = table[TIME].to_numpy(), table[LABEL].to_numpy()
        self.in_order &= bool((times >= np.append(self._latest, times[:-1])).all())
        self._latest = times.max(initial=self._latest)
        self.rows += len(table)
        self.clicks += int(labels.sum())
        for name in self.missing:
            self.missing[name] += table[name].null_count
        if clock := self.dataset.time:
            days = local_days(pa.array(times), clock.zone)
            for counter, some in (
                (self.day_rows, days),
                (self.day_clicks, days.filter(labels > 0)),
            ):
                for entry in some.value_counts().to_pylist():
                    counter[entry["values"].isoformat()] += entry["counts"]
        if self.rows % _PROGRESS_ROWS < len(table) < self.rows:
            log.info("Read %s rows", f"{self.rows:,}")

    def require_both_classes(self) -> None:
        source = ", ".join(map(str, self.files[:3])) + (", ..." if len(self.files) > 3 else "")
        if self.rows == 0 and self.outside_dates:
            raise InputError(
                f"{source}: all {self.outside_dates:,} rows are outside time.first_day and "
                "time.last_day. Widen that range, or check time.format."
            )
        if self.rows == 0:
            raise InputError(f"{source} has no rows. Export it again.")
        if self.clicks in (0, self.rows):
            raise InputError(
                f"{source}, column {self.dataset.label!r}: {'every' if self.clicks else 'no'} row "
                "is a click. A model needs impressions of both kinds; check that this is the label."
            )
