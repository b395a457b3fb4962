"""Training, validation and test rows, in that order in time."""

from bisect import bisect_left
from datetime import datetime, time, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import Field, model_validator

from leafclick.logs.datasets.ingested import Column, slate_start
from leafclick.schema import SECOND, Array, Frozen, NotEnoughData
from leafclick.storage import chunks

FEWEST_DAYS = 5
SLIVER = 0.2  # a first or last day below this share of the median day joins its neighbour


class SplitConfig(Frozen, frozen=True):
    validation: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(gt=0, lt=1)]

    @model_validator(mode="after")
    def _leave_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must add up to less than 1")
        return self


class Split(Frozen, frozen=True):
    """Where the parts of a time-ordered log begin."""

    by: Literal["days", "rows"]
    validation_start: int
    test_start: int
    rows: int

    @property
    def train(self) -> slice:
        return slice(0, self.validation_start)

    @property
    def validation(self) -> slice:
        return slice(self.validation_start, self.test_start)

    @property
    def test(self) -> slice:
        return slice(self.test_start, self.rows)


def day_starts(times: Array | Column, timezone: str) -> Array:
    """The first row of each local day that has rows, slivers merged into their neighbours."""
    zone = ZoneInfo(timezone)
    first, last = (datetime.fromtimestamp(t // SECOND, zone).date() for t in (times[0], times[-1]))
    days = (first + timedelta(n) for n in range((last - first).days + 1))
    midnights = [int(datetime.combine(day, time(), zone).timestamp()) * SECOND for day in days]
    starts = [0]
    for midnight in midnights:
        if times[starts[-1]] < midnight:
            starts.append(bisect_left(times, midnight, starts[-1]))
    sizes = np.diff(starts, append=len(times))
    sliver = sizes < SLIVER * np.median(sizes)
    if sliver[-1]:
        starts.pop()
    return np.delete(starts, 1) if sliver[0] else np.array(starts)


def split_by_time(
    times: Array | Column,
    timezone: str | None,
    shares: SplitConfig,
    slates: Array | Column | None = None,
) -> Split:
    """Split by whole days, or by row order when the log has no timestamps or too few days.

    Given each row's slate, a part begins where a slate does.
    """
    rows = len(times)
    days = day_starts(times, timezone) if timezone else np.zeros(1)
    test_days = max(1, round(shares.test * len(days)))
    held_out = test_days + max(1, round(shares.validation * len(days)))
    if len(days) >= FEWEST_DAYS and held_out < len(days):
        return Split(
            by="days", validation_start=days[-held_out], test_start=days[-test_days], rows=rows
        )
    test_start = rows - round(shares.test * rows)
    validation_start = test_start - round(shares.validation * rows)
    validation_start, test_start = (slate_start(slates, r) for r in (validation_start, test_start))
    return Split(by="rows", validation_start=validation_start, test_start=test_start, rows=rows)


def require_both_labels(
    labels: Array | Column, split: Split, weights: Array | Column | None = None
) -> None:
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    for name, part in parts.items():
        rows = part.stop - part.start
        pieces = [slice(part.start + c.start, part.start + c.stop) for c in chunks(rows, 1 << 20)]
        has_clicks = any((labels[piece] > 0).any() for piece in pieces)
        if not has_clicks or not any((labels[piece] < 1).any() for piece in pieces):
            clicks = sum((labels[p] * (1 if weights is None else weights[p])).sum() for p in pieces)
            raise NotEnoughData(
                f"The {rows:,} {name} rows hold {clicks:,.0f} clicks, and each part needs both "
                "clicks and non-clicks. Use a longer log, or change split.validation and "
                "split.test in params.yaml."
            )
