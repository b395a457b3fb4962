"""Training, validation and test rows, in that order in time."""

from datetime import datetime, time, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import Field, model_validator

from leafclick.schema import SECOND, Array, Frozen, NotEnoughData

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


def day_starts(times: Array, timezone: str) -> Array:
    """The first row of each local day that has rows, slivers merged into their neighbours."""
    zone = ZoneInfo(timezone)
    first, last = (datetime.fromtimestamp(t // SECOND, zone).date() for t in times[[0, -1]])
    days = (first + timedelta(n) for n in range((last - first).days + 1))
    midnights = [int(datetime.combine(day, time(), zone).timestamp()) * SECOND for day in days]
    starts = np.unique(np.searchsorted(times, midnights))
    sizes = np.diff(starts, append=len(times))
    sliver = sizes < SLIVER * np.median(sizes)
    if sliver[-1]:
        starts = starts[:-1]
    return np.delete(starts, 1) if sliver[0] else starts


def split_by_time(
    times: Array, timezone: str | None, shares: SplitConfig, slate_starts: Array | None = None
) -> Split:
    """Split by whole days, or by row order when the log has no timestamps or too few days.

    `slate_starts` holds the first row of each slate. A part then begins at one of those.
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
    if slate_starts is not None:
        before = np.searchsorted(slate_starts, [validation_start, test_start], "right") - 1
        validation_start, test_start = slate_starts[before.clip(0)]
    return Split(by="rows", validation_start=validation_start, test_start=test_start, rows=rows)


def require_both_labels(labels: Array, split: Split, weights: Array | None = None) -> None:
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    for name, part in parts.items():
        if not (labels[part] > 0).any() or not (labels[part] < 1).any():
            rows = len(labels[part])
            clicks = labels[part].sum() if weights is None else labels[part] @ weights[part]
            raise NotEnoughData(
                f"The {rows:,} {name} rows hold {clicks:,.0f} clicks, and each part needs both "
                "clicks and non-clicks. Use a longer log, or change split.validation and "
                "split.test in params.yaml."
            )
