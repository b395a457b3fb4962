"""A column of several values, such as tags, as a bounded number of ordinary features."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.io import cells, lists
from leafclick.logs.io.batch import Batch
from leafclick.schema import MOST_VALUES, Array, Role, value_columns

if TYPE_CHECKING:
    from leafclick.logs.datasets.dataset import Dataset

COMMON_VALUES = 32  # how many get a feature of their own, unless the dataset file lists them


class Listed(ColumnRole):
    """A list that `matches` looks in, and that is no feature itself."""

    holds_lists = True

    def features(self) -> dict[str, Role]:
        return {}

    def read(self, batch: Batch) -> pa.Array:
        separators = self.dataset.read.list_separators
        items, rows = batch.read(self.name, lists.categories, separators, self.missing)
        return lists.from_items(items, np.bincount(rows, minlength=len(batch)))

    def to_features(self, column: pa.Array) -> list[pa.Array]:
        return []


class Multi(Listed):
    """Whether each common value is there, how many values there are, and the first of the others
    in alphabetical order. The order of a cell's values, and repeats, change nothing.

    If the column is part of an entity, its first values in that order are keys of the history.
    """

    @cached_property
    def key_columns(self) -> list[str]:
        has_history = any(self.name in entity for entity in self.dataset.entities)
        return value_columns(self.name) if has_history else []

    @cached_property
    def common(self) -> dict[str, int]:
        """Each common value, with the index of its feature."""
        listed = dict.fromkeys(self.dataset.common_values.get(self.name, ()))
        return {value: index for index, value in enumerate(listed)}

    def features(self) -> dict[str, Role]:
        present: dict[str, Role] = {f"{self.name}={value}": "numeric" for value in self.common}
        rest: dict[str, Role] = {f"{self.name}#count": "count", f"{self.name}#other": "categorical"}
        return present | rest | dict.fromkeys(self.key_columns, "key")

    def to_features(self, column: pa.Array) -> list[pa.Array]:
        pairs = pa.table({"row": lists.parents(column), "value": column.flatten()}).drop_null()
        pairs = pairs.group_by(["row", "value"], use_threads=False).aggregate([])  # no repeats
        rows = pairs["row"].to_numpy()
        which = pc.index_in(pairs["value"], pa.array(list(self.common), pa.string()))
        is_common = which.is_valid().to_numpy()
        present = np.zeros((len(self.common), len(column)))
        present[which.drop_null().to_numpy(), rows[is_common]] = 1
        counts = np.bincount(rows, minlength=len(column)).astype(float)
        others = pairs.filter(~is_common).group_by("row", use_threads=False)
        first = others.aggregate([("value", "min")])
        other = first["value_min"].take(pc.index_in(np.arange(len(column)), first["row"]))
        return [*map(pa.array, present), pa.array(counts), other, *self._keys(pairs, counts)]

    def _keys(self, pairs: pa.Table, counts: Array) -> list[pa.Array]:
        if not self.key_columns:
            return []
        ordered = pairs.sort_by([("row", "ascending"), ("value", "ascending")])["value"]
        starts = (np.cumsum(counts) - counts).astype(np.int64)
        return [ordered.take(pa.array(starts + k, mask=counts <= k)) for k in range(MOST_VALUES)]

    def read_cell(self, cell: Any) -> list[str | float | None]:
        items = cells.items(cell, self.dataset.read.list_separators)
        found = {category for item in items if (category := cells.category(item, self.missing))}
        present, others = [0.0] * len(self.common), []
        for category in found:
            if category in self.common:
                present[self.common[category]] = 1.0
            else:
                others.append(category)
        keys = [*sorted(found), *[None] * MOST_VALUES][:MOST_VALUES] if self.key_columns else []
        return [*present, len(found), min(others) if others else None, *keys]

    def lacks_defaults(self) -> bool:
        return self.name not in self.dataset.common_values

    def with_defaults(self, dataset: "Dataset", first_rows: pa.Array) -> "Dataset":
        counted = first_rows.flatten().drop_null().value_counts()
        counts = pa.table(counted.flatten(), ["value", "count"])
        ranked = counts.sort_by([("count", "descending"), ("value", "ascending")])
        own = {self.name: tuple(ranked["value"][:COMMON_VALUES].to_pylist())}
        return dataset.model_copy(update={"common_values": dataset.common_values | own})
