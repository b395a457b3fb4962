"""Warnings that the click rate or a column has moved away from what the model learnt."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.evaluation.intervals import Draws, Interval, interval
from leafclick.features.profile import Profile
from leafclick.schema import Array

TOLERANCE = 0.05  # of calibration, beyond its interval
PLENTY_EXPECTED, FAR_TOO_FEW = 30, 3  # clicks; and the calibration that chance then cannot give
SHIFTED = 0.25  # the usual threshold of the population stability index (PSI)
CHANCE = 3  # times the index that sampling alone gives, which is added to the threshold
FEWEST_ROWS = 200
SMALLEST_SHARE = 0.001  # keeps the index of an empty bin finite


class Clicks(NamedTuple):
    """Of some rows: how many the model expects, and how many there were."""

    expected: Draws
    observed: Draws

    @property
    def calibration(self) -> Interval:
        with np.errstate(divide="ignore", invalid="ignore"):
            return interval(self.expected / self.observed)

    @property
    def is_off(self) -> bool:
        ratio, low, high = self.calibration
        if np.isnan(low):  # a dead click feed leaves too few clicks for an interval
            return self.expected.estimate >= PLENTY_EXPECTED and ratio > FAR_TOO_FEW
        return low > 1 + TOLERANCE or high < 1 - TOLERANCE


def calibration_warnings(overall: Clicks, days: Mapping[str, Clicks]) -> Iterator[str]:
    remedy = "Check the click feed, then refresh more often or retrain."
    off = {day: clicks.calibration.estimate for day, clicks in days.items() if clicks.is_off}
    if overall.is_off:
        yield (
            f"Calibration has drifted: the model expects {overall.calibration.text('.2f')} times "
            f"the clicks that there were. {remedy}"
        )
    elif off:
        listed = ", ".join(f"{day} ({ratio:.2f})" for day, ratio in off.items())
        yield f"Calibration has drifted on {listed}. {remedy}"


class ColumnDrift:
    """Each day's histogram of each column, to compare with the training rows'."""

    def __init__(self, profile: Profile | None) -> None:
        self._histograms = profile.columns if profile else {}
        self._counts: dict[str, dict[str, Array]] = {name: {} for name in self._histograms}
        self._users: Counter[str] = Counter()

    def add(self, rows: pa.Table, days: Array, users: Array) -> None:
        """`users` are keys, with zero for a row that counts as a user of its own."""
        for day in np.unique(days):
            part, name = slice(*np.flatnonzero(days == day)[[0, -1]] + [0, 1]), str(day)
            self._users[name] += np.count_nonzero(np.unique(users[part])) + (users[part] == 0).sum()
            for column, histogram in self._histograms.items():
                found = np.bincount(histogram.bins(rows[column][part]), minlength=histogram.size)
                self._counts[column][name] = self._counts[column].get(name, 0) + found

    def warnings(self) -> Iterator[str]:
        """For each column, its first shifted day; or all the rows, if the days are too small."""
        periods = {f"on {day}": [day] for day in self._users if len(self._users) > 1}
        periods["here"] = list(self._users)
        for column in self._histograms:
            found = (self._warning(column, when, days) for when, days in periods.items())
            yield from islice(filter(None, found), 1)

    def _warning(self, column: str, when: str, days: list[str]) -> str | None:
        histogram, users = self._histograms[column], sum(self._users[day] for day in days)
        counts = np.sum([self._counts[column][day] for day in days], axis=0)
        before, now = np.array(histogram.shares), counts / counts.sum()
        terms = _psi(before, now)
        if counts.sum() < FEWEST_ROWS or terms.sum() <= SHIFTED + CHANCE * histogram.size / users:
            return None
        k = int(terms.argmax())
        return (
            f"Column {column!r} has drifted: it is {histogram.describe(k)} on {now[k]:.0%} of the "
            f"rows {when}, and was on {before[k]:.0%} in training. "
            "Check how it is logged, or retrain."
        )


def _psi(before: Array, now: Array) -> Array:
    before, now = np.maximum(before, SMALLEST_SHARE), np.maximum(now, SMALLEST_SHARE)
    return (now - before) * np.log(now / before)
