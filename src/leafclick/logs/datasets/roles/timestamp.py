"""A column of times, such as when an article was published, used as ages at the impression."""

import math
from functools import cached_property
from typing import Any

import pyarrow as pa

from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.io import timestamps
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.options import TimeFormat
from leafclick.schema import HOUR, Array, Role

CLOCK_SKEW = 1 / 60  # hours, by which two systems may disagree


class Timestamp(ColumnRole):
    """It gives the time itself, in microseconds, since a side table's row has no impression. Once
    a row has its value, both paths turn that into the feature with `age`."""

    @property
    def feature(self) -> str:
        return f"{self.name}: age in hours"

    def features(self) -> dict[str, Role]:
        return {self.feature: "count"}

    def read(self, batch: Batch) -> pa.Array:
        return batch.read(self.name, self._reader.column)

    def to_features(self, column: pa.Array) -> list[pa.Array]:
        return [column.cast(pa.float64(), safe=False)]

    def read_cell(self, cell: Any) -> list[float]:
        time = self._reader.cell(cell)
        return [math.nan if time is None else float(time)]

    @cached_property
    def _reader(self) -> timestamps.TimestampReader:
        assert self.dataset.time
        stated = self.dataset.timestamps.get(self.name, TimeFormat())
        decimal = self.dataset.read.decimal
        return timestamps.TimestampReader(stated, self.dataset.time, self.missing, decimal)


def age(timestamps: Array, impression_times: Array) -> Array:
    """In hours. It is negative for a time that is still to come."""
    return (impression_times - timestamps) / HOUR


def is_future(ages: Array) -> Array:
    return ages < -CLOCK_SKEW
