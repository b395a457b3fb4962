"""Faults in a log's times: mixed units, stray dates, and days whose clicks are missing."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from leafclick.logs.io.batch import Batch, Place, shown
from leafclick.logs.io.options import EPOCH_UNITS, TimeColumn
from leafclick.logs.io.times import local_days
from leafclick.schema import LABEL, SECOND, TIME, WEIGHT, Array, InputError

_RECENT = (946_684_800 * SECOND, 2_208_988_800 * SECOND)  # the years 2000 to 2039
_BULK = (0.05, 0.95)  # quantiles of the rows
_NEARBY_DAYS = 7


@dataclass
class Counts:
    rows: int = 0
    impressions: float = 0.0  # weighted, as the clicks are
    clicks: float = 0.0
    first: Place | None = None  # where the first of the rows is

    def add(self, rows: int, impressions: float, clicks: float) -> None:
        self.rows += int(rows)
        self.impressions += float(impressions)
        self.clicks += float(clicks)


def weights_and_clicks(table: pa.Table) -> tuple[Array, Array]:
    names = table.column_names
    weights = table[WEIGHT].to_numpy() if WEIGHT in names else np.ones(len(table))
    return weights, weights * (table[LABEL].to_numpy() if LABEL in names else 0)


def count_days(days: dict[date, Counts], batch: Batch, table: pa.Table, zone: str) -> None:
    """Add a batch's typed rows to the counts of their local days."""
    found = local_days(table[TIME].combine_chunks(), zone).dictionary_encode()
    codes, (weights, clicks) = found.indices.to_numpy(), weights_and_clicks(table)
    rows, impressions, clicked = (np.bincount(codes, of) for of in (None, weights, clicks))
    for code, day in enumerate(found.dictionary.to_pylist()):
        if day not in days:
            days[day] = Counts(first=batch.place(int((codes == code).argmax())))
        days[day].add(rows[code], impressions[code], clicked[code])


class UnitCheck:
    """Refuses recent times beside ones that would be recent in a unit 1,000 times as long."""

    def __init__(self, time: TimeColumn | None) -> None:
        self._column = time.column if time and time.format in EPOCH_UNITS else None
        self._examples: dict[bool, str] = {}

    def add(self, batch: Batch, times: pa.Array | None) -> None:
        if self._column is None or times is None or not batch.has(self._column):
            return
        found = times.to_numpy()
        scaled = [
            (found >= _RECENT[0] // by) & (found < _RECENT[1] // by)
            for by in (1, 10**3, 10**6, 10**9)
        ]
        for recent, rows in ((True, scaled[0]), (False, np.any(scaled[1:], axis=0))):
            if recent not in self._examples and rows.any():
                at = int(rows.argmax())
                self._examples[recent] = (
                    f"{batch.place(at)} has {shown(batch.raw(self._column)[at].as_py())}"
                )
        self._check()

    def extend(self, later: "UnitCheck") -> None:
        self._examples = later._examples | self._examples
        self._check()

    def _check(self) -> None:
        if len(self._examples) == 2:
            raise InputError(
                f"The times in {self._column!r} are in two units, such as seconds and "
                f"milliseconds: {self._examples[False]}, and {self._examples[True]}. Use one unit."
            )


def stray_days(days: dict[date, Counts], training: bool = True) -> list[str]:
    """Days that are further from most of the rows than those are from each other."""
    if not days:
        return []
    ordered = sorted(days)
    shares = np.cumsum([days[day].rows for day in ordered]) / sum(c.rows for c in days.values())
    low, high = (ordered[at] for at in np.searchsorted(shares, _BULK))
    reach = max((high - low).days, _NEARBY_DAYS)
    early = [day for day in ordered if (low - day).days > reach]
    late = [day for day in ordered if (day - high).days > reach]
    kept = ordered[len(early) : len(ordered) - len(late)]
    sides = [
        (early, "before", f"first_day to {kept[0]}"),
        (late, "after", f"last_day to {kept[-1]}"),
    ]
    return [
        f"{_rows_are(sum(days[day].rows for day in stray))} dated long {side} the rest"
        f"{', and would be the test rows' if training and side == 'after' else ''}: "
        f"{_listed([f'{day} ({days[day].first})' for day in stray])}. "
        + (
            f"Correct them, or set time.{remedy} in the dataset file."
            if training
            else "Check them."
        )
        for stray, side, remedy in sides
        if stray
    ]


def outage_days(days: dict[date, Counts], aggregated: bool, training: bool = True) -> list[str]:
    """Days with under half the click rate of the days around them, by more than chance."""
    ordered = sorted(days)
    rates = np.array([days[day].clicks / days[day].impressions for day in ordered])
    found = {}
    for at, day in enumerate(ordered if len(ordered) > 2 else []):
        around = np.r_[rates[max(at - _NEARBY_DAYS, 0) : at], rates[at + 1 : at + 1 + _NEARBY_DAYS]]
        usual = np.median(around)
        expected = usual * (days[day].impressions if aggregated else days[day].rows)
        if rates[at] < usual / 2 and (1 - rates[at] / usual) * np.sqrt(expected) > 4:
            found[day] = f"{day} ({rates[at]:.2%}, against {usual:.2%} on nearby days)"
    if not found:
        return []
    skip = f"set time.skip_days to [{', '.join(map(str, found))}] in the dataset file"
    return [
        f"Clicks seem to be missing on {_listed(list(found.values()))}. If the click feed was "
        f"down, {skip if training else 'leave those rows out'}."
    ]


def _rows_are(count: int) -> str:
    return "1 row is" if count == 1 else f"{count:,} rows are"


def _listed(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more days" if len(items) > 3 else "")
