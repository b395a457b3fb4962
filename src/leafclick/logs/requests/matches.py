"""A request's lists for `matches`, each read once however many rows share it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.matches import Match
from leafclick.logs.datasets.roles.multi import Listed
from leafclick.logs.datasets.sides.items import listed_table
from leafclick.logs.datasets.sides.store import END, SideStore
from leafclick.logs.io import cells
from leafclick.logs.io.frames import is_same_list
from leafclick.logs.io.lists import MAX_ITEMS
from leafclick.logs.requests.flat import Rows
from leafclick.logs.requests.packing import Memory
from leafclick.logs.requests.sides import Lookup, pack_key

Items = list[bytes]  # each in UTF-8, and empty if it is missing


class PackedLists(NamedTuple):
    data: bytes  # the items of list after list, as `packing.py` writes categories
    starts: list[int]  # of each list among the items, and then the count of them all
    of_row: list[int]  # which list each row has


class ListReader:
    """Reads the lists of one match, from rows that have one set of keys."""

    def __init__(
        self, match: Match, dataset: Dataset, stores: Sequence[SideStore], keys: Mapping[str, str]
    ) -> None:
        """`keys` has the rows' key for each column that they carry."""
        self._role, self._own_key = Listed(match.listed, dataset), keys.get(match.listed)
        self._item = Memory(self._read_item).__getitem__
        tables = zip(dataset.side_tables, stores, strict=True)
        supplying = [(side, store) for side, store in tables if match.listed in store.columns]
        self._supplier: tuple[str, SideStore] | None = None  # the rows' key for it, and the table
        if supplying and supplying[0][0].key in keys:
            self._supplier = keys[supplying[0][0].key], supplying[0][1]
        elif self._own_key is None:
            raise cells.Unusual
        self._lookup = None
        if match.key:
            side, store = listed_table(match, dataset, stores)
            self._lookup = Lookup(side, store, dataset, [match.column])

    def read(self, rows: Rows, times: list[int] | None) -> PackedLists:
        """Rows share a list if they are adjacent, as the candidates of one user are."""
        data, starts, of_row = [], [0], []
        last: tuple[Any, Any, int] | None = None
        for number, row in enumerate(rows):
            cell = row[self._own_key] if self._own_key else None
            key = row[self._supplier[0]] if self._supplier else None
            time = times[number] if times and (self._supplier or self._lookup) else 0
            if last is None or not (_same(cell, last[0]) and key == last[1] and time == last[2]):
                items = self._own(cell) or self._supplied(key, time)
                data.append(self._packed(items, time))
                starts.append(starts[-1] + len(items))
                last = cell, key, time
            of_row.append(len(data) - 1)
        return PackedLists(b"".join(data), starts, of_row)

    def _own(self, cell: Any) -> Items:
        items = cells.items(cell, self._role.dataset.read.list_separators, MAX_ITEMS)
        is_plain = {str, int}.issuperset(map(type, items))
        return list(map(self._item if is_plain else self._read_item, items))

    def _read_item(self, item: Any) -> bytes:
        return (cells.category(item, self._role.missing) or "").encode()

    def _supplied(self, key: Any, time: int) -> Items:
        if self._supplier is None:
            return []
        store = self._supplier[1]
        numbers = store.find_packed(pack_key(key) + END, [time])
        [items] = store.distinct_rows(numbers, [self._role.name])[0][0].to_pylist()
        return [(item or "").encode() for item in items or ()]

    def _packed(self, items: Items, time: int) -> bytes:
        if not items:
            return b""
        if self._lookup is None:
            return END.join(items) + END
        return b"".join(found or END for found in self._lookup.find(items, [time] * len(items)))


def _same(cell: Any, other: Any) -> bool:
    is_same_text = type(cell) is type(other) is str and cell == other
    return cell is other or is_same_text or is_same_list(cell, other)
