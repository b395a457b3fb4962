"""A log cut into blocks of rows, and the files through which tasks pass on their work on each."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer, save_featurizer
from leafclick.features.totals import NEVER
from leafclick.logs.datasets.ingested import Column, slate_start
from leafclick.logs.datasets.split import Split
from leafclick.schema import SECOND, SLATE, TIME, Array, Schema, microseconds


class Snapshot(NamedTuple):
    """A moment at which the history is saved."""

    name: str
    as_of: int
    latest: int  # the time of the last row that it has counted
    latest_rows: slice  # the rows at that time that a later row might repeat
    end: int  # the time of the last row before the earliest cutoff that it can serve


class Block(NamedTuple):
    """Consecutive rows. No slate is cut, and either all are test rows or none is."""

    number: int
    rows: slice
    first_time: int
    snapshot: Snapshot  # the next one
    is_last: bool  # before that snapshot


def cut_into_blocks(log: Path, schema: Schema, split: Split, size: int) -> list[Block]:
    times, slates = Column(log, TIME), Column(log, SLATE) if schema.slate else None
    lag, test = microseconds(schema.lag), split.test_start

    def snapshot(name: str, as_of: int, start: int, stop: int) -> Snapshot:
        latest = times[stop - 1]
        # Later rows that share the last counted timestamp are new, even if an earlier one is alike.
        tied = stop if name == "test_start" and as_of == latest else bisect_left(times, latest)
        known = bisect_left(times, latest - lag)
        end = times[known - 1] if known else NEVER
        return Snapshot(name, as_of, latest, slice(max(tied, start), stop), end)

    end = times[-1] + 1 if schema.timezone else split.rows * SECOND
    deployed = snapshot("test_start", times[test], 0, test)
    final = snapshot("log_end", end, test, split.rows)
    cuts = {slate_start(slates, row) for row in range(0, split.rows, size)} | {test, split.rows}
    return [
        Block(k, slice(a, b), times[a], deployed if a < test else final, b in (test, split.rows))
        for k, (a, b) in enumerate(pairwise(sorted(cuts)))
    ]


@dataclass(frozen=True)
class Workspace:
    """What every task is told. It is small: the featurizer, with no history yet, is in a file."""

    folder: Path
    log: Path
    split: Split
    blocks: list[Block]
    partitions: int  # of the counters

    @classmethod
    def create(
        cls,
        folder: Path,
        log: Path,
        featurizer: Featurizer,
        split: Split,
        blocks: list[Block],
        partitions: int,
    ) -> Self:
        save_featurizer(featurizer, folder / "featurizer")
        return cls(folder, log, split, blocks, partitions)

    @property
    def featurizer(self) -> Featurizer:
        return _featurizer(self.folder / "featurizer")

    @cached_property
    def first_times(self) -> Array:
        return np.array([block.first_time for block in self.blocks])

    @cached_property
    def before_test(self) -> int:
        """How many blocks come before the test rows."""
        return sum(block.rows.start < self.split.test_start for block in self.blocks)

    def save(self, name: str, block: Block, array: Array) -> None:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        with pa.output_stream(self.folder / name / str(block.number), "lz4") as file:
            np.lib.format.write_array(file, array, allow_pickle=False)

    def load(self, name: str, block: Block) -> Array:
        with pa.input_stream(self.folder / name / str(block.number), "lz4") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


_featurizer = lru_cache(1)(load_featurizer)  # once for each process; no folder is used twice
