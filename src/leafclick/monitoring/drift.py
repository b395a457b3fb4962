"""Warnings that the click rate or a column has moved away from what the model learnt."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa

from leafclick.evaluation.intervals import Interval
from leafclick.features.profile import Profile
from leafclick.schema import Array

TOLERANCE = 0.05  # of calibration, beyond its interval
SHIFTED = 0.25  # the usual threshold of the population stability index (PSI)
CHANCE = 3  # times the index that sampling alone gives, which is added to the threshold
FEWEST_ROWS = 200
SMALLEST_SHARE = 0.001  # keeps the index of an empty bin finite


def calibration_warnings(overall: Interval, days: Mapping[str, Interval]) -> Iterator[str]:
    remedy = "Check the click feed, then refresh more often or retrain."
    if _is_off(overall):
        yield (
            f"Calibration has drifted: the model expects {overall.estimate:.2f} times the clicks "
            f"that there were ({overall.low:.2f} to {overall.high:.2f}). {remedy}"
        )
    elif off := [f"{day} ({found.estimate:.2f})" for day, found in days.items() if _is_off(found)]:
        yield f"Calibration has drifted on {', '.join(off)}. {remedy}"


def _is_off(calibration: Interval) -> bool:
    return calibration.low > 1 + TOLERANCE or calibration.high < 1 - TOLERANCE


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
