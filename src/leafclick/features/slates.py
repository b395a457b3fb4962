"""Features of a row's slate: its size, and how the row compares with the others in it."""

import math
from collections.abc import Sequence

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.keys import MISSING
from leafclick.jit import njit
from leafclick.schema import SLATE, Array

SIZE = Feature("slate size", "contextual", "count", (SLATE,))


def group_rows(slates: Array) -> tuple[Array, Array]:
    """The rows in slate order, and where each slate starts there. A row with no key is alone."""
    order = np.argsort(slates, kind="stable")
    keys = slates[order]
    return order, np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]) | (keys[1:] == MISSING), True])


def slate_sizes(slates: Array) -> Array:
    sizes = np.empty(len(slates))
    if len(slates):
        order, starts = group_rows(slates)
        sizes[order] = np.repeat(np.diff(starts), np.diff(starts))
    return sizes


def declare(compared: Sequence[Feature]) -> list[Feature]:
    return [
        Feature(f"{feature.name}, {what}", feature.group, "number", (SLATE,), feature.window)
        for feature in compared
        for what in ("rank in the slate", "against the slate's mean")
    ]


def write_standing(out: Array, values: Array, slates: Array, is_count: Array) -> None:
    """For each column of `values`, a row's rank from 0 to 1 and its distance from the mean."""
    if len(slates):
        _standing(out, np.ascontiguousarray(values, np.float64), is_count, *group_rows(slates))


@njit(cache=True, nogil=True)
def _standing(out: Array, values: Array, is_count: Array, order: Array, starts: Array) -> None:
    """Tied rows share a rank, and sums run over sorted values, so row order changes nothing."""
    for s in range(len(starts) - 1):
        rows = order[starts[s] : starts[s + 1]]
        x = np.empty(len(rows))
        for j in range(values.shape[1]):
            for r, i in enumerate(rows):
                value = values[i, j]
                x[r] = math.copysign(math.log1p(abs(value)), value) if is_count[j] else value
                out[i, 2 * j] = out[i, 2 * j + 1] = np.nan
            ranked, n = np.argsort(x), len(x) - np.isnan(x).sum()  # missing values sort last
            mean = x[ranked[:n]].sum() / max(n, 1)
            first = 0
            for last in range(n):
                if last + 1 == n or x[ranked[last + 1]] != x[ranked[last]]:
                    for r in ranked[first : last + 1]:
                        out[rows[r], 2 * j] = (first + last + 1) / (2 * n)
                        out[rows[r], 2 * j + 1] = x[r] - mean
                    first = last + 1
