"""What the rest of leafclick asks of a kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from leafclick.logs.io.batch import Batch
from leafclick.logs.io.cells import Unusual
from leafclick.schema import Role

if TYPE_CHECKING:
    from leafclick.logs.datasets.dataset import Dataset


class ColumnRole(ABC):
    """One column of a dataset, and how its cells become features, each a category or a number.

    The general path calls `read`, and then `to_features`. A side table is stored between the two.
    The fast path calls `read_cell`, which must give the same features.
    """

    holds_lists: ClassVar[bool] = False  # whether a list is one row's value, not one for each item
    tracked_as: ClassVar[str] = "string"  # the column's type in MLflow

    def __init__(self, name: str, dataset: "Dataset") -> None:
        self.name, self.dataset = name, dataset
        self.missing = dataset.missing + dataset.missing_in.get(name, ())

    @abstractmethod
    def features(self) -> dict[str, Role]:
        """The features that the column becomes, in order."""

    @abstractmethod
    def read(self, batch: Batch) -> pa.Array:
        """The column's values, checked, and the same however the file stored them."""

    def to_features(self, column: pa.Array) -> Sequence[pa.Array]:
        """Text or float64 for each feature, from what `read` gave. A row's features may depend
        only on its own value, which is null where a side table has no match."""
        return [column]

    def read_cell(self, cell: Any) -> Sequence[str | float | None]:
        """The features of one Python value, in which 1 and 1.0 mean the same.

        A missing category is None, and a missing number NaN. Raising `Unusual` sends the request
        down the general path.
        """
        raise Unusual

    def lacks_defaults(self) -> bool:
        """Whether the dataset file leaves a setting of this column to be found from the log."""
        return False

    def with_defaults(self, dataset: "Dataset", first_rows: pa.Array) -> "Dataset":
        """`dataset` with that setting, from what `read` gave for the log's first rows."""
        return dataset
