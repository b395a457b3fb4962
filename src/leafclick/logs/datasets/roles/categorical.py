"""A column of categories or ids."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.io import cells, values
from leafclick.logs.io.batch import Batch
from leafclick.schema import Role

if TYPE_CHECKING:
    from leafclick.logs.datasets.dataset import Dataset


class Categorical(ColumnRole):
    @cached_property
    def is_flag(self) -> bool:
        return self.name in (self.dataset.flags or ())

    def features(self) -> dict[str, Role]:
        return {self.name: "categorical"}

    def read(self, batch: Batch) -> pa.Array:
        categories = batch.categories(self.name, self.dataset.read, self.missing)
        return values.flags(categories) if self.is_flag else categories

    def read_cell(self, cell: Any) -> list[str | None]:
        category = cells.category(cell, self.missing)
        if category and self.is_flag:
            return [values.FLAGS.get(category.lower(), category)]
        return [category]

    def lacks_defaults(self) -> bool:
        return self.dataset.flags is None

    def with_defaults(self, dataset: "Dataset", first_rows: pa.Array) -> "Dataset":
        own = (self.name,) if _holds_flags(first_rows) else ()
        return dataset.model_copy(update={"flags": (dataset.flags or ()) + own})


def _holds_flags(column: pa.Array) -> bool:
    """Both values of a pair must be there: alone, f may be a sex and n a code."""
    found = set(pc.utf8_lower(column.drop_null().unique()[:20]).to_pylist())
    return found <= set(values.FLAGS) and any(set(pair) <= found for pair in values.FLAG_SPELLINGS)
