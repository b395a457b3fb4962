"""Bounded vocabularies: a code for each common category, one for missing, one for all the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.features import keys
from leafclick.schema import Array

# Unseen categories share the code of rare ones, whose weight is learned from rows like them.
MISSING, RARE, FIRST = 0, 1, 2


@dataclass(frozen=True)
class Vocabulary:
    """The categories of a column, or of a pair of columns, most frequent first."""

    columns: Sequence[str]
    values: Sequence[Sequence[str]]  # one list per column
    coverage: float = 0.0  # the share of the validation rows whose category is not rare

    @property
    def width(self) -> int:
        return FIRST + len(self.values[0])

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        known = keys.keys_of([pa.array(values, pa.string()) for values in self.values])
        known = np.append(known, np.uint64(keys.MISSING))
        codes = np.append(np.arange(FIRST, self.width), MISSING)
        order = np.argsort(known)
        return known[order], codes[order]

    def encode(self, wanted: Array) -> Array:
        """The code of each key."""
        known, codes = self._index
        place = np.searchsorted(known, wanted, side="right") - 1
        return np.where(known[place] == wanted, codes[place], RARE)

    def describe(self, code: int) -> str:
        if code < FIRST:
            return "(missing)" if code == MISSING else "(rare)"
        return " & ".join(values[code - FIRST] for values in self.values)


def count_vocabularies(
    log: Path, rows: int, groups: Sequence[Sequence[str]], min_count: int, max_size: int
) -> list[Vocabulary]:
    """Count categories in the first `rows` of a typed log. DuckDB spills to disk if it must."""
    from leafclick.engine import connect  # scoring needs no DuckDB

    names = pq.read_schema(log).names
    aliases = ", ".join(f"c{i}" for i in range(len(names)))  # users' names stay out of the SQL
    vocabularies = []
    with connect() as db:
        for group in groups:
            picked = [f"c{names.index(name)}" for name in group]
            query = f"""
                SELECT {", ".join(picked)}
                FROM (FROM read_parquet($log) AS log({aliases}) LIMIT {rows})
                WHERE {" AND ".join(f"{alias} IS NOT NULL" for alias in picked)}
                GROUP BY ALL HAVING count(*) >= {min_count}
                ORDER BY count(*) DESC, {", ".join(picked)} LIMIT {max_size}"""
            common = db.sql(query, params={"log": str(log)}).to_arrow_table()
            vocabularies.append(Vocabulary(group, [c.to_pylist() for c in common.columns]))
    return vocabularies
