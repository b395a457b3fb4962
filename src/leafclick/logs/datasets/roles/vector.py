"""A column of vectors of one length, such as embeddings from the user's own encoder."""

from array import array
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.roles.scored import ScoredRole
from leafclick.logs.io import lists, vectors
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.cells import Unusual
from leafclick.schema import Array, InputError

if TYPE_CHECKING:
    from leafclick.logs.datasets.dataset import Dataset


class Vector(ScoredRole):
    holds_lists = True

    def read(self, batch: Batch) -> pa.Array:
        dimensions = self.dataset.dimensions.get(self.name)
        return batch.read(self.name, vectors.read, dimensions, self.missing)

    def as_bytes(self, column: pa.Array) -> tuple[list[bytes], Array]:
        is_present = lists.lengths(column) > 0
        numbers = column.flatten().to_numpy()
        rows = numbers.reshape(is_present.sum(), -1) if len(numbers) else ()
        return [row.tobytes() for row in rows], np.where(is_present, np.cumsum(is_present) - 1, -1)

    def read_cell(self, cell: Any) -> list[float]:
        if cell is None or cell != cell:  # NaN is pandas' missing value
            return [self.score_one(b"")]
        if type(cell) is not list or len(cell) != self.dataset.dimensions.get(self.name):
            raise Unusual
        numbers = array("f", cell)  # a TypeError for anything but numbers
        if not np.abs(numbers).max() <= vectors.LARGEST:
            raise Unusual
        return [self.score_one(numbers.tobytes())]

    def lacks_defaults(self) -> bool:
        return self.name not in self.dataset.dimensions

    def with_defaults(self, dataset: "Dataset", first_rows: pa.Array) -> "Dataset":
        if not (dimensions := int(lists.lengths(first_rows).max())):
            raise InputError(
                f"The column {self.name!r} has no vector in the log's first {len(first_rows):,} "
                "rows. State its length under dimensions in the dataset file."
            )
        own = {self.name: dimensions}
        return dataset.model_copy(update={"dimensions": dataset.dimensions | own})
