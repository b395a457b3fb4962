"""Features of a row's slate: its size, and how the row compares with the others in it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.keys import MISSING
from leafclick.jit import njit
from leafclick.schema import SLATE, Array

SIZE = Feature("slate size", "contextual", "count", (SLATE,))
RANK, DISTANCE = ", rank in the slate", ", against the slate's mean"  # how a standing's name ends
SMALL_SLATE = 128  # rows
_ALONE = np.ones(1)
_ONE_ROW = np.arange(1), np.arange(2)


def group_rows(slates: Array) -> tuple[Array, Array]:
    """The rows in slate order, and where each slate starts there. A row with no key is alone."""
    if len(slates) == 1:
        return _ONE_ROW
    order = slates.argsort(kind="stable")
    keys, starts = slates[order], np.ones(len(slates) + 1, bool)
    starts[1:-1] = (keys[1:] != keys[:-1]) | (keys[1:] == MISSING)
    return order, starts.nonzero()[0]


def slate_sizes(slates: Array) -> Array:
    if len(slates) == 1:
        return _ALONE
    order, starts = group_rows(slates)
    sizes, counts = np.empty(len(slates)), starts[1:] - starts[:-1]
    sizes[order] = counts.repeat(counts)
    return sizes


def earliest_times(slates: Array, times: Array) -> Array:
    """For each row, the earliest time in its slate."""
    if len(times) == 1 or (times == times[0]).all():
        return times
    (order, starts), earliest = group_rows(slates), np.empty_like(times)
    earliest[order] = np.minimum.reduceat(times[order], starts[:-1]).repeat(np.diff(starts))
    return earliest


def declare(compared: Sequence[Feature]) -> list[Feature]:
    return [
        replace(feature, name=feature.name + ending, kind="number", columns=(SLATE,))
        for feature in compared
        for ending in (RANK, DISTANCE)
    ]


def compared_by(standing: Feature, features: Sequence[Feature]) -> Feature | None:
    """The feature of which this one is a standing in the slate, if it is one."""
    if standing.columns != (SLATE,):
        return None
    return next((f for f in features if standing.name in (f.name + RANK, f.name + DISTANCE)), None)


def write_standing(out: Array, first: int, slates: Array, columns: Array, is_count: Array) -> None:
    """For each of these columns of `out`, a row's rank from 0 to 1 and its distance from the
    mean, written from the column `first` on."""
    _standing(out, first, columns, is_count, *group_rows(slates))


@njit(cache=True, nogil=True)
def _standing(
    matrix: Array, column: int, columns: Array, is_count: Array, order: Array, starts: Array
) -> None:
    """Tied rows share a rank, and sums run over sorted values, so row order changes nothing."""
    out, most = matrix[:, column:], np.diff(starts).max() if len(order) else 0
    values, ordered = np.empty(most), np.empty(most)
    for s in range(len(starts) - 1):
        rows = order[starts[s] : starts[s + 1]]
        x = values[: len(rows)]
        for j in range(len(columns)):
            n = 0
            for r in range(len(rows)):
                value = np.float64(matrix[rows[r], columns[j]])
                x[r] = math.copysign(math.log1p(abs(value)), value) if is_count[j] else value
                n += not np.isnan(value)
            if len(x) > SMALL_SLATE:
                ordered[: len(x)] = np.sort(x)  # missing values sort last
            for r in range(len(rows)):
                below, up_to = _place(x, x[r], ordered)
                out[rows[r], 2 * j] = (below + up_to) / (2 * n) if not np.isnan(x[r]) else np.nan
            total = 0.0
            for r in range(n):
                total += ordered[r]
            for r in range(len(rows)):
                out[rows[r], 2 * j + 1] = x[r] - total / max(n, 1)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _place(x: Array, value: float, ordered: Array) -> tuple[int, int]:
    """How many of `x` are below the value, and how many are at most it. A large slate is already
    in `ordered`. A small one is quicker to count, and is sorted by putting each in its place."""
    if len(x) > SMALL_SLATE:
        ordered = ordered[: len(x)]
        return int(np.searchsorted(ordered, value)), int(np.searchsorted(ordered, value, "right"))
    below = up_to = 0
    for r in range(len(x)):
        below, up_to = below + (x[r] < value), up_to + (x[r] <= value)
    for r in range(below, up_to):
        ordered[r] = value
    return below, up_to
