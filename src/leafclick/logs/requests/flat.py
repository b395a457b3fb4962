"""A request's rows made flat: a key for each field of a record, and a row for each listed item."""

import re
from collections.abc import Sequence
from typing import Any

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io import cells, lists
from leafclick.logs.io.cells import Unusual
from leafclick.logs.io.frames import as_text, plain_value
from leafclick.logs.io.layout import match

Rows = Sequence[dict[str, Any]]
MOST_ROWS = 1000  # with more, the general path is as quick


def with_fields(rows: Rows, fields: dict[str, list[str]]) -> Rows:
    """`fields` has a path of keys for each name, such as device and os for `device.os`."""
    flat = [row.copy() for row in rows]
    for name, (key, *path) in fields.items():
        column = [row[key] for row in rows]
        for field in path:
            column = _field(column, field)
        for row, cell in zip(flat, column, strict=True):
            row[name] = cell if type(cell) is str else as_text(plain_value(cell))
    return flat


def _field(column: list[Any], name: str) -> list[Any]:
    """The field of each cell: of a record, or of each record in a list."""
    if set(map(type, column)) == {dict}:
        key = _key_among(column, name)
        return [record.get(key) for record in column]
    column = [plain_value(cell) for cell in column]
    records = [one for cell in column for one in (cell if type(cell) is list else [cell])]
    key = _key_among([record for record in records if record is not None], name)

    def get(record: dict | None) -> Any:
        return None if record is None else record.get(key)

    return [list(map(get, cell)) if type(cell) is list else get(cell) for cell in column]


def _key_among(records: list[dict], name: str) -> str | None:
    if not {dict}.issuperset(map(type, records)):
        raise Unusual
    keys: set[Any] = set().union(*records)
    if any(type(key) is not str or "." in key for key in keys):
        raise Unusual
    return match(name, list(keys))


class ListForm:
    """Rows that list their items, as `datasets/shown.py` reads them."""

    def __init__(self, dataset: Dataset, keys: dict[str, str]) -> None:
        """`keys` has the rows' key for each column that they carry."""
        assert dataset.shown and dataset.slate and dataset.position
        self._shown = keys[dataset.shown]
        self._slate = keys.get(dataset.slate, dataset.slate)
        self._position = keys.get(dataset.position, dataset.position)
        self._no_slate = dataset.role(dataset.slate).missing
        self._separators = dataset.read.list_separators
        self._marks = re.compile(f"[{re.escape(self._separators + '[{')}]")
        self._by_item = [keys[name] for name in dataset.item_columns if name in keys]

    def is_listed(self, rows: Rows) -> bool:
        shown = [row[self._shown] for row in rows]
        shown = [cell if type(cell) in (list, str) else plain_value(cell) for cell in shown]
        return any(type(c) is list or (type(c) is str and self._marks.search(c)) for c in shown)

    def one_row_per_item(self, rows: Rows) -> Rows:
        aligned = [key for key in self._by_item if _holds_lists([row[key] for row in rows])]
        flat: list[dict[str, Any]] = []
        for row in rows:
            items = cells.items(row[self._shown], self._separators)
            if len(flat) + len(items) > MOST_ROWS:
                raise Unusual
            slate = cells.category(row.get(self._slate), self._no_slate) or f"@{len(flat) + 1}"
            shared = row | {self._slate: slate}
            own = [shared | {self._shown: item} for item in items]
            for key in aligned:
                if row[key] is not None:
                    for one, cell in zip(own, cells.items(row[key], self._separators), strict=True):
                        one[key] = cell
            if (stated := row.get(self._position)) is None:
                for position, one in enumerate(own, 1):
                    one[self._position] = position
            elif type(stated) not in (int, list):
                raise Unusual
            flat += own
        return flat


def _holds_lists(column: list[Any]) -> bool:
    is_list = {
        type(cell) is list or (type(cell) is str and bool(re.match(lists.BRACKETED, cell)))
        for cell in column
        if cell is not None
    }
    if len(is_list) > 1:
        raise Unusual
    return True in is_list
