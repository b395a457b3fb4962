"""How large a request may be. A short body can stand for much work, so its bytes are not enough."""

from typing import Any, NamedTuple

from pydantic_core import to_json
from starlette.exceptions import HTTPException

from leafclick.logs.datasets.dataset import Dataset
from leafclick.serving.cells import field

MAX_BYTES = 8_000_000
MAX_ROWS = 10_000  # or candidates, or items that rows list
MAX_CELLS = 2_000_000
MAX_FLAT_BYTES = 50_000_000


class Size(NamedTuple):
    """Of the table that a request stands for."""

    rows: int  # one for each item
    cells: int  # each row has every key that any of them has
    flat_bytes: int  # with the context repeated for each candidate

    @property
    def is_small(self) -> bool:
        """Whether it takes no more than a few milliseconds."""
        return self.rows <= 1000 and self.cells <= 20_000 and self.flat_bytes <= 250_000


def checked_size(
    name: str, rows: list[dict], context: dict, body_bytes: int, dataset: Dataset
) -> Size:
    """`name` is the field that holds the rows."""
    keys = len(set(context).union(*rows))
    _limit(keys * len(rows), MAX_CELLS, f"{name}: their number times their distinct keys")
    flat_bytes = body_bytes + len(to_json(context)) * len(rows)
    _limit(flat_bytes, MAX_FLAT_BYTES, f"context: its bytes times the number of {name}")
    items = len(rows)
    if dataset.shown:
        shared = _listed(context, dataset.shown, dataset)
        items = sum(max(shared, _listed(row, dataset.shown, dataset)) for row in rows)
        _limit(items, MAX_ROWS, f"{name}: the number of items in {dataset.shown!r}")
    return Size(items, keys * len(rows), flat_bytes)


def _limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise HTTPException(413, f"{what} is over {limit:,}, the limit. Send fewer at once.")


def _listed(row: dict, column: str, dataset: Dataset) -> int:
    """About how many items a row lists. For `items.id`, the list may be `items`."""
    cell: Any = field(row, column)
    if isinstance(cell, list):
        return len(cell)
    if isinstance(cell, str):
        return 1 + max(map(cell.count, dataset.read.list_separators + ","))
    if cell is None and (parent := column.rpartition(".")[0]):
        return _listed(row, parent, dataset)
    return 1
