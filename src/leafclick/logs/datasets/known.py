"""Categories that are new to a model only because of how they are written."""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.roles.scored import ScoredRole
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io.batch import shown
from leafclick.logs.io.lists import RECORD
from leafclick.logs.io.values import NOT_PLAIN
from leafclick.schema import InputError

MOST_SPELLINGS = 10_000  # a column with more categories holds ids, whose case may matter
# A list as JSON or Python writes it, or a record. [deleted] and [18-24] are plain categories.
_NESTED = rf"""{RECORD}|^\[\s*(["'].*["']|\[.*\]|-?[\d.]+(,\s*-?[\d.]+)*|)\s*\]$"""
_MARKS = "\0 .,;:!'\"[]{}"  # that may have been added at either end


def _folded(category: str) -> str:
    plain = category if category.isascii() else unicodedata.normalize("NFKC", category)
    return plain.casefold().strip(_MARKS)


class KnownCategories:
    """The categories of one feature that a model was trained with, the commonest first."""

    def __init__(self, categories: Sequence[str], looked_up: Sequence[pa.ChunkedArray]) -> None:
        """`looked_up` is the same column in the model's side tables."""
        self._categories, self._looked_up = categories, looked_up

    @cached_property
    def _by_folding(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for category in self._categories if len(self._categories) <= MOST_SPELLINGS else ():
            spellings.setdefault(_folded(category), []).append(category)
        return spellings

    @cached_property
    def _has_nested(self) -> bool:
        columns = [pa.array(self._categories, pa.string()), *self._looked_up]
        return any(pc.any(pc.match_substring_regex(c, _NESTED)).as_py() for c in columns)

    def meant_by(self, category: str) -> str | None:
        """The known category of which this new one is another spelling."""
        spellings = self._by_folding and self._by_folding.get(_folded(category))
        return spellings[0] if spellings and category not in spellings else None

    def check(self, name: str, column: pa.ChunkedArray) -> None:
        distinct = column.unique().drop_null()
        nested = distinct.filter(pc.match_substring_regex(distinct, _NESTED))
        if len(nested) and self._categories and not self._has_nested:
            raise InputError(f"Column {name!r}: {shown(nested[0].as_py())} {NOT_PLAIN}.")
        for category in distinct.to_pylist() if self._by_folding else ():
            if meant := self.meant_by(category):
                warnings.warn(
                    f"In {name!r}, {shown(category)} is new to the model, which knows "
                    f"{shown(meant)}. If they are one, write it as it was in the log.",
                    stacklevel=2,
                )
                return


def known_categories(
    dataset: Dataset, side_tables: Sequence[SideStore], vocabularies: Mapping[str, Sequence[str]]
) -> dict[str, KnownCategories]:
    known = {}
    for role in dataset.roles:
        if isinstance(role, ScoredRole):  # free text may look like anything
            continue
        common = dataset.common_values.get(role.name, ())
        for name in [name for name in role.features() if name in vocabularies]:
            looked_up = [store.column(name) for store in side_tables if name in store.columns]
            known[name] = KnownCategories([*common, *vocabularies[name]], looked_up)
    return known


def check_categories(table: pa.Table, known: Mapping[str, KnownCategories]) -> None:
    """Refuse a list or a record among plain categories, and warn of a changed spelling."""
    for name, categories in known.items():
        categories.check(name, table[name])
