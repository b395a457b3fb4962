"""The features of a small request that take two of its columns: ages and matches.

They are what `logs/datasets/columns.py` gives on the general path.
"""

from collections.abc import Sequence

import numpy as np

from leafclick.features.keyed import categorical_columns, numeric_columns
from leafclick.features.keys import MISSING, keys_of_texts
from leafclick.jit import njit
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.roles.timestamp import age
from leafclick.logs.requests.matches import PackedLists
from leafclick.schema import Array

_ONE_TEXT = np.array([[0, -1]])  # the field of a list's item, as `keys_of_texts` takes it


class DerivedNumbers:
    def __init__(self, dataset: Dataset) -> None:
        schema = dataset.meaning
        self._ages = [numeric_columns(schema).index(name) for name in schema.ages]
        self._matched = [categorical_columns(schema).index(m.column) for m in dataset.matches]

    def complete(
        self, numbers: Array, keys: Array, times: Array, lists: Sequence[PackedLists]
    ) -> Array:
        """The numbers with timestamps turned into ages, and with those of the matches added."""
        for column in self._ages:
            numbers[:, column] = age(numbers[:, column], times)
        for field, (data, starts, of_row) in zip(self._matched, lists, strict=True):
            items = keys_of_texts(
                np.frombuffer(bytearray(data), np.uint8), starts[-1], 1, _ONE_TEXT
            )
            numbers = _with_match(numbers, keys, field, items, np.array(starts), np.array(of_row))
        return numbers


@njit(cache=True, nogil=True)
def _with_match(
    numbers: Array, keys: Array, field: int, items: Array, starts: Array, list_of_row: Array
) -> Array:
    """Add the four columns of `Match.features`."""
    rows, width = numbers.shape
    out = np.full((rows, width + 4), np.nan)
    for row in range(rows):
        for column in range(width):
            out[row, column] = numbers[row, column]
        if keys[row, field] == MISSING:
            continue
        start, stop = starts[list_of_row[row]], starts[list_of_row[row] + 1]
        times, recency = 0, np.nan
        for place in range(start, stop):
            if items[place, 0] == keys[row, field]:
                times, recency = times + 1, stop - place
        out[row, width], out[row, width + 1] = times > 0, times
        out[row, width + 2], out[row, width + 3] = times / max(stop - start, 1), recency
    return out
