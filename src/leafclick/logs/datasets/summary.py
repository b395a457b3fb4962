"""What a scan of a log found, for the report and for the user's eyes."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.checks import (
    doubtful_ages,
    doubtful_lists,
    empty_columns,
    rounded_ids,
    unread_titles,
)
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import Counts, outage_days, stray_days
from leafclick.logs.datasets.leaks import find_leaks
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.slates import SlateCounts
from leafclick.logs.io.sort import external_sort
from leafclick.schema import LABEL, SLATE, TIME

_SAMPLE_CELLS = 10_000_000
_SAMPLE_ROWS = 200_000
_FEW_CLICKS = 1_000  # with fewer, the test rows hold too few to tell models apart
_FEW_DAYS = 3


class Sample:
    """Rows drawn evenly from a stream of any length, the same ones however it is batched."""

    def __init__(self, most_bytes: float = np.inf) -> None:
        self._most_bytes = most_bytes
        self._parts: list[pa.Table] = []
        self._draws = np.empty(0)
        self.rate = 1.0
        self._random = np.random.default_rng(0x5A3D)  # unlike any that simulated the labels

    def add(self, table: pa.Table) -> None:
        draws = self._random.random(len(table))
        self._parts.append(table.filter(draws < self.rate))
        self._draws = np.append(self._draws, draws[draws < self.rate])
        most_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // table.num_columns)
        while len(self._draws) > most_rows or self._bytes() > self._most_bytes:
            self.rate /= 2
            keep = self._draws < self.rate
            self._parts, self._draws = [self.table().filter(keep)], self._draws[keep]

    def _bytes(self) -> int:
        return sum(part.get_total_buffer_size() for part in self._parts)

    def observe(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            self.add(table)
            yield table

    def table(self) -> pa.Table:
        return pa.concat_tables(self._parts, promote_options="default")


def read_through(scan: Scan, tables: Iterable[pa.Table]) -> dict[str, Any]:
    """The summary of a scan's typed rows, when no log is to be written."""
    sample, slates = Sample(), SlateCounts(scan.dataset)
    rest = sample.observe(tables)
    if scan.dataset.slate:
        narrow = (table.select([LABEL, TIME, SLATE]) for table in rest)
        rest = slates.observe(external_sort(narrow, TIME, SLATE))
    deque(rest, maxlen=0)
    scan.check()
    return summarize(scan, sample, slates)


def summarize(scan: Scan, sample: Sample, slates: SlateCounts) -> dict[str, Any]:
    days = [{"day": day.isoformat(), **_rate(scan.days[day])} for day in sorted(scan.days)]
    return {
        **_rate(scan.total),
        "by_day": days,
        "slates": slates.slates if scan.dataset.slate else None,
        "files": len(scan.files),
        "empty_rows": scan.empty_rows,
        "outside_dates": scan.outside_dates,
        "unmatched": scan.unmatched,
        "missing": scan.missing,
        "warnings": [
            *_thin_data(scan),
            *_reading_warnings(scan),
            *stray_days(scan.days),
            *outage_days(scan.days, bool(scan.dataset.impressions)),
            *slates.warnings(),
            *rounded_ids(sample.table(), scan.dataset).values(),
            *doubtful_ages(sample.table(), scan.dataset),
            *doubtful_lists(sample.table(), scan.dataset),
            *_leak_warnings(sample.table(), scan.dataset),
        ],
    }


def _rate(counts: Counts) -> dict[str, float]:
    return {
        "rows": counts.rows,
        "impressions": _rounded(counts.impressions),
        "clicks": _rounded(counts.clicks),
        "click_rate": counts.clicks / counts.impressions,
    }


def _rounded(count: float) -> float:
    """A weighted count without the noise of its sum, and as an integer if it is whole."""
    count = float(f"{count:.12g}")
    return int(count) if count.is_integer() else count


def _thin_data(scan: Scan) -> list[str]:
    warnings = []
    clicks, others = scan.total.clicks, scan.total.impressions - scan.total.clicks
    rarer, kind = min((clicks, "clicks"), (others, "rows without a click"))
    if rarer < _FEW_CLICKS:
        warnings.append(
            f"The data is thin: with {rarer:,.0f} {kind}, expect inconclusive comparisons."
        )
    if 0 < len(scan.days) < _FEW_DAYS:
        span = "one day" if len(scan.days) == 1 else f"{len(scan.days)} days"
        warnings.append(f"The data is thin: it falls within {span}, too few to compare days.")
    return warnings


def _reading_warnings(scan: Scan) -> list[str]:
    warnings = scan.reader.warnings() + [
        f"Most rows ({rows:,} of {scan.rows:,}) have no match in {file}. Check its key."
        for file, rows in scan.unmatched.items()
        if 2 * rows > scan.rows
    ]
    warnings += empty_columns(scan.missing, scan.rows, scan.dataset)
    return warnings + unread_titles(scan.files, scan.dataset)


def _leak_warnings(sample: pa.Table, dataset: Dataset) -> list[str]:
    schema, clicked = dataset.meaning, sample[LABEL].to_numpy() > 0
    found = find_leaks(sample.select(schema.features), clicked, bool(dataset.impressions))
    # Of a match's two columns, the list is the one that may have been written too late.
    leaks = {schema.sources.get(name, [name])[-1]: evidence for name, evidence in found.items()}
    listed = {match.listed for match in dataset.matches}
    return [
        f"The column {name!r} may give the label away: {evidence}. Unless it is known before the "
        "impression is shown, give it the role ignore"
        + (", and take it out of matches." if name in listed else ".")
        for name, evidence in leaks.items()
    ]
