"""A sampled column, as text, with what the guesses ask of it."""

import re
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists, values
from leafclick.logs.io.layout import fold
from leafclick.logs.io.options import Reading
from leafclick.schema import Array


@dataclass
class Column:
    name: str
    texts: pa.Array  # null where empty

    @cached_property
    def words(self) -> str:
        """The name in snake case.

        >>> Column("Ad-GroupID", pa.array([])).words
        'ad_group_id'
        """
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return "_".join(re.findall(r"[^\W_]+", fold(spaced)))

    def is_named(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.words) is not None

    def mentions(self, pattern: str) -> bool:
        return self.is_named(rf"(.*_)?({pattern})(_.*|\d+)?")

    @cached_property
    def _value_counts(self) -> pa.StructArray:
        return self.texts.drop_null().value_counts()

    @property
    def distinct(self) -> pa.Array:
        return self._value_counts.field("values")

    @property
    def counts(self) -> Array:
        """How often each of `distinct` occurs."""
        return self._value_counts.field("counts").to_numpy()

    @cached_property
    def stated(self) -> pa.Array:
        """The distinct values, without the usual spellings of a missing number."""
        return values.without(self.distinct, (*values.NOT_A_NUMBER, "nan", "NaN")).drop_null()

    @cached_property
    def holds_lists(self) -> bool:
        """Whether values are in brackets, or often have a separator."""
        return self.share(lists.BRACKETED) == 1 or self.share(r"\S ?[|,;] ?\S") > 0.3

    @cached_property
    def items(self) -> pa.Array:
        """The values within the cells, taken as lists."""
        try:
            return lists.categories(self.texts, Reading().list_separators)[0].drop_null()
        except values.BadValue:
            return self.distinct

    def rows_within(self, size: int) -> int:
        """How many of the first rows it takes to have this many bytes."""
        sizes = pc.binary_length(self.texts).fill_null(0).to_numpy()
        return min(int(sizes.cumsum().searchsorted(size)) + 1, len(sizes))

    def share(self, pattern: str) -> float:
        """The share of the distinct values that a pattern finds."""
        found = pc.match_substring_regex(self.stated, pattern)
        return found.true_count / max(len(found), 1)
