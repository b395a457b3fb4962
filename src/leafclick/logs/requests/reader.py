"""A small request as packed features."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, cycle
from operator import call, itemgetter
from typing import Any, NamedTuple

import numpy as np

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.known import KnownCategories
from leafclick.logs.datasets.roles.categorical import Categorical
from leafclick.logs.datasets.sides.reading import supplied_columns
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io.cells import Unusual
from leafclick.logs.io.frames import as_text, plain_value
from leafclick.logs.io.layout import MAX_COLUMNS, match
from leafclick.logs.io.values import BadValue
from leafclick.logs.requests.clock import Clock
from leafclick.logs.requests.flat import MOST_ROWS, ListForm, Rows, with_fields
from leafclick.logs.requests.matches import ListReader, PackedLists
from leafclick.logs.requests.packing import Memory, Packer, cell_packer, pack_number
from leafclick.logs.requests.sides import Carried, Lookup, SideStep, pack_key, packed_store
from leafclick.schema import SLATE, Array

_PLAIN = frozenset({str, int, float, list, type(None)})  # the types that packers take
_KEY_SETS = 64  # how many different sets of keys are remembered


class PackedRows(NamedTuple):
    rows: int
    data: bytes  # row after row, as `packing.py` describes
    order: Array  # for each value of a row, which of `RequestReader.features` it is
    times: list[int] | None
    missing: dict[SideTable, list[bytes]]  # as `MissingKeys` counts them
    lists: list[PackedLists]  # for each of the dataset's matches


class Plan(NamedTuple):
    """How to read flat rows that have one set of keys."""

    cells: Callable[[dict], tuple]  # picks from a row a cell for each packer
    packers: list[Packer]
    order: Array
    time_keys: list[str]
    sides: list[SideStep]
    lists: list[ListReader]


class Shape(NamedTuple):
    """How to flatten rows that have one set of keys."""

    fields: dict[str, list[str]]
    list_form: ListForm | None


class RequestReader:
    """Safe to call from several threads."""

    def __init__(
        self,
        dataset: Dataset,
        side_tables: Sequence[SideStore],
        known: Mapping[str, KnownCategories],
    ) -> None:
        self._dataset, self._side_tables = dataset, [packed_store(s, dataset) for s in side_tables]
        self.features = [feature for role in dataset.roles for feature in role.features()]
        self.features += [SLATE] if dataset.slate else []
        self._clock = dataset.time and Clock(dataset.time)
        self._packers = {role.name: cell_packer(role, known) for role in dataset.roles}
        if dataset.slate:
            never_a_flag = dataset.model_copy(update={"flags": ()})
            self._packers[SLATE] = cell_packer(Categorical(dataset.slate, never_a_flag), {})
        self._may_nest = bool(dataset.shown) or any("." in name for name in dataset.inputs)
        self._shape = lru_cache(_KEY_SETS)(self._find_shape)
        self._plan = lru_cache(_KEY_SETS)(self._make_plan)
        self._lookup = cache(self._make_lookup)
        self._pack_key = Memory(pack_key).__getitem__

    def read(self, request: Any) -> PackedRows | None:
        """None if the request needs the general path."""
        try:
            rows, keys = _with_all_keys(_dicts(request))
            if self._may_nest:
                rows, keys = self._flattened(rows, keys)
            plan = self._plan(keys)
            cells = list(chain.from_iterable(map(plan.cells, rows)))
            if not _PLAIN.issuperset(map(type, cells)):
                cells = [c if type(c) in _PLAIN else _as_plain(c) for c in cells]
            parts = list(map(call, cycle(plan.packers), cells))
            times = self._clock.times(rows, plan.time_keys) if self._clock else None
            missing = {
                step.side: step.fill(parts, cells, len(plan.packers), times) for step in plan.sides
            }
            lists = [reader.read(rows, times) for reader in plan.lists]
        except (Unusual, BadValue, LookupError, TypeError, ValueError, OverflowError):
            return None  # such as a key that no row has, a list for a category, or 31 February
        return PackedRows(len(rows), b"".join(parts), plan.order, times, missing, lists)

    def _flattened(self, rows: Rows, keys: frozenset[str]) -> tuple[Rows, frozenset[str]]:
        fields, list_form = self._shape(keys)
        if fields:
            rows = with_fields(rows, fields)
        if list_form and list_form.is_listed(rows):
            rows = list_form.one_row_per_item(rows)
        return rows, frozenset(rows[0])

    def _find_shape(self, keys: frozenset[str]) -> Shape:
        carried, fields = self._carried(keys), {}
        for name in self._dataset.inputs:
            parts = name.split(".")
            for cut in range(1, len(parts)):  # the longest key that begins the name counts
                if name not in carried and (key := match(".".join(parts[:cut]), list(keys))):
                    fields[name] = [key, *parts[cut:]]
        carried |= {name: name for name in fields}
        return Shape(fields, ListForm(self._dataset, carried) if self._dataset.shown else None)

    def _carried(self, keys: frozenset[str]) -> dict[str, str]:
        """The rows' key for each column of the dataset that they have."""
        if len(keys) > MAX_COLUMNS or not all(type(key) is str for key in keys):
            raise Unusual
        return {name: key for name in self._dataset.inputs if (key := match(name, list(keys)))}

    def _make_plan(self, keys: frozenset[str]) -> Plan:
        dataset, carried = self._dataset, self._carried(keys)
        steps: list[tuple[str, Packer]] = []  # the key of a cell, and its packer
        packed: list[str] = []  # the columns that the steps give, in order
        looked_up = {name for store in self._side_tables for name in store.columns} - set(carried)
        # A list that gives no feature of its own is left to its `ListReader`.
        wanted = [role.name for role in dataset.roles if role.features() or role.name in looked_up]
        for name in [name for name in wanted if name not in looked_up]:
            if name == dataset.position and name not in carried:
                steps.append((min(keys), lambda _: pack_number(np.nan)))
            else:
                steps.append((carried[name], self._packers[name]))
            packed.append(name)
        sides, own_steps = [], {name: step for step, name in enumerate(packed)}
        for index, supplied in enumerate(supplied_columns(self._side_tables)):
            side, names = dataset.side_tables[index], [n for n in supplied if n in wanted]
            absent = [name for name in names if name in looked_up]
            if absent or (names and side.key in carried):
                own = {name: own_steps[name] for name in names if name in carried}
                sides.append(self._side_step(index, len(steps), absent, own))
                steps.append((carried[side.key], self._pack_key))
                packed += absent
        features = [feature for name in packed for feature in dataset.role(name).features()]
        if dataset.slate:
            steps.append((carried[dataset.slate], self._packers[SLATE]))
            features.append(SLATE)
        return Plan(
            cells=_picker([key for key, _ in steps]),
            packers=[packer for _, packer in steps],
            order=np.array([self.features.index(feature) for feature in features]),
            time_keys=[carried[name] for name in dataset.time.columns] if dataset.time else [],
            sides=sides,
            lists=[ListReader(one, dataset, self._side_tables, carried) for one in dataset.matches],
        )

    def _side_step(
        self, index: int, key_step: int, absent: Sequence[str], own: Mapping[str, int]
    ) -> SideStep:
        """`own` has the step of each of the table's columns that the rows carry."""
        carried = [Carried(step, self._lookup(index, (name,))) for name, step in own.items()]
        lookup = self._lookup(index, tuple(absent)) if absent else None
        return SideStep(self._dataset.side_tables[index], key_step, lookup, carried)

    def _make_lookup(self, index: int, names: Sequence[str]) -> Lookup:
        dataset = self._dataset
        return Lookup(dataset.side_tables[index], self._side_tables[index], dataset, names)


def _as_plain(cell: Any) -> Any:
    if type(cell) is np.ndarray and cell.ndim == 1 and cell.dtype.kind == "f":
        return cell.tolist()  # a vector, which would take long to write as text
    return as_text(plain_value(cell))


def _dicts(request: Any) -> Rows:
    if hasattr(request, "iloc") and request.ndim == 2 and len(request) <= MOST_ROWS:
        names = request.columns.tolist()
        if len(set(names)) == len(names):
            request = [dict(zip(names, row, strict=True)) for row in request.to_numpy(object)]
    if type(request) not in (list, tuple) or not 0 < len(request) <= MOST_ROWS:
        raise Unusual
    return request


def _with_all_keys(rows: Rows) -> tuple[Rows, frozenset[str]]:
    """JSON writers may leave out a key whose value is null."""
    sizes = list(map(dict.__len__, rows))  # a TypeError, unless every row is a dict
    keys = frozenset(rows[0]).union(*rows[1:])
    if min(sizes) < len(keys):
        blank = dict.fromkeys(keys)
        rows = [blank | row for row in rows]
    return rows, keys


def _picker(keys: list[str]) -> Callable[[dict], tuple]:
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)
