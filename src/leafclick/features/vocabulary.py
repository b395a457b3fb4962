"""Bounded vocabularies: a code for each common category, one for missing, one for all the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from leafclick import compute
from leafclick.compute import THREADS, Pool
from leafclick.features.keys import keys_of_texts
from leafclick.jit import njit
from leafclick.schema import Array
from leafclick.storage import chunks

# Unseen categories share the code of rare ones, whose weight is learned from rows like them.
MISSING, RARE, FIRST = 0, 1, 2
GROUPS_PER_TASK = 6  # on a small log, starting DuckDB takes half as long as a count


@dataclass(frozen=True)
class Vocabulary:
    """The categories of a column, or of a pair of columns, most frequent first."""

    columns: Sequence[str]
    values: Sequence[Sequence[str]]  # one list per column
    coverage: float = 0.0  # the share of the validation rows whose category is not rare

    @property
    def width(self) -> int:
        return FIRST + len(self.values[0])

    def keys(self) -> Array:
        """The key of each category, in the order of their codes."""
        texts = map(str.encode, chain.from_iterable(zip(*self.values, strict=True)))
        field = np.array([[0, 1 if len(self.values) > 1 else -1]])
        data = np.frombuffer(bytearray(b"\xff".join(texts) + b"\xff"), np.uint8)
        return keys_of_texts(data, self.width - FIRST, len(self.values), field)[:, 0]

    def describe(self, code: int) -> str:
        if code < FIRST:
            return "(missing)" if code == MISSING else "(rare)"
        return " & ".join(values[code - FIRST] for values in self.values)


class CodeIndex(NamedTuple):
    """A hash table from key to code for each vocabulary, with linear probing."""

    slots: Array  # (key, code); the key of an empty slot is 0, which is that of a missing value
    starts: Array

    @classmethod
    def of(cls, vocabularies: Sequence[Vocabulary]) -> Self:
        starts = np.cumsum([0, *(2 << v.width.bit_length() for v in vocabularies)])
        slots = np.zeros((starts[-1], 2), np.uint64)
        for j, vocabulary in enumerate(vocabularies):
            _fill(slots[starts[j] : starts[j + 1]], vocabulary.keys().copy())
        return cls(slots, starts)

    def write_codes(self, out: Array, keys: Array) -> None:
        """Fill the first columns of `out` from the (rows, vocabularies) keys."""
        _write_codes(self.slots, self.starts, out, keys)


@njit(cache=True, nogil=True, inline="always")
def _slot(slots: Array, start: int, size: int, key: np.uint64) -> np.int64:
    at = np.int64(key >> np.uint64(1)) & size - 1
    while slots[start + at, 0] and slots[start + at, 0] != key:
        at = at + 1 & size - 1
    return start + at


@njit(cache=True, nogil=True)
def _fill(slots: Array, keys: Array) -> None:
    for code, key in enumerate(keys):
        at = _slot(slots, 0, len(slots), key)
        slots[at, 0], slots[at, 1] = key, FIRST + code


@njit(cache=True, nogil=True)
def _write_codes(slots: Array, starts: Array, out: Array, keys: Array) -> None:
    for j in range(len(starts) - 1):
        for i in range(len(keys)):
            at = _slot(slots, starts[j], starts[j + 1] - starts[j], keys[i, j])
            out[i, j] = max(np.int64(slots[at, 1]), RARE) if keys[i, j] else MISSING


def count_vocabularies(
    log: Path,
    rows: int,
    groups: Sequence[Sequence[str]],
    min_count: int,
    max_size: int,
    pool: Pool = THREADS,
) -> list[Vocabulary]:
    """Count categories in the first `rows` of a typed log, with a task for every few groups."""
    shares = [groups[part] for part in chunks(len(groups), GROUPS_PER_TASK)]
    counted = pool.map(partial(_count, log, rows, min_count, max_size), shares, "vocabularies")
    return list(chain.from_iterable(counted))


def _count(
    log: Path, rows: int, min_count: int, max_size: int, groups: Sequence[Sequence[str]]
) -> list[Vocabulary]:
    """DuckDB spills to disk if it must."""
    import pyarrow.parquet as pq

    from leafclick.engine import connect, quoted_path  # scoring needs neither

    names = pq.read_schema(log).names
    aliases = ", ".join(f"c{i}" for i in range(len(names)))  # users' names stay out of the SQL
    source = f"read_parquet({quoted_path(log)}, hive_partitioning = false)"
    vocabularies = []
    with compute.limited(1), connect() as db:  # with more threads, LIMIT gathers its rows first
        for group in groups:
            picked = [f"c{names.index(name)}" for name in group]
            query = f"""
                SELECT {", ".join(picked)}
                FROM (FROM {source} AS log({aliases}) LIMIT {rows})
                WHERE {" AND ".join(f"{alias} IS NOT NULL" for alias in picked)}
                GROUP BY ALL HAVING count(*) >= {min_count}
                ORDER BY count(*) DESC, {", ".join(picked)} LIMIT {max_size}"""
            common = db.sql(query).to_arrow_table().columns
            vocabularies.append(Vocabulary(group, [values.to_pylist() for values in common]))
    return vocabularies
