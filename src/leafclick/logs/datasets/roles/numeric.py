"""A column of numbers."""

from typing import Any

import pyarrow as pa

from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.io import cells, values
from leafclick.logs.io.batch import Batch
from leafclick.schema import Role


class Numeric(ColumnRole):
    tracked_as = "double"

    def features(self) -> dict[str, Role]:
        return {self.name: "numeric"}

    def read(self, batch: Batch) -> pa.Array:
        reading = self.dataset.read
        if batch.is_json:  # whose numbers always have a point
            return batch.read(self.name, values.numbers, self.missing)
        decimal, thousands = reading.decimal, reading.thousands
        return batch.read(self.name, values.numbers, self.missing, decimal, thousands)

    def read_cell(self, cell: Any) -> list[float]:
        return [cells.number(cell, self.missing, self.dataset.read.decimal)]


class Count(Numeric):
    """A number with a long tail, of which linear models take the logarithm."""

    def features(self) -> dict[str, Role]:
        return {self.name: "count"}
