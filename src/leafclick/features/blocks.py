"""How the backfill cuts a log into blocks, and the files in which its tasks pass on their work."""

import json
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.persistence import load_featurizer
from leafclick.features.totals import NEVER
from leafclick.logs.datasets.ingested import Column, slate_start
from leafclick.logs.datasets.split import Split
from leafclick.schema import SECOND, SLATE, TIME, Array

HEADER = 64  # bytes, of the file of an array


class Snapshot(NamedTuple):
    """A moment at which the history is saved: `test_start` or `log_end`."""

    name: str
    # These three are the saved `History`'s fields of the same names.
    as_of: int
    latest: int
    earliest_cutoff: int
    earliest_end: int  # the time of the last row before `earliest_cutoff`
    latest_rows: slice  # the log's rows at the time `latest` that a later row might repeat


class RowBlock(NamedTuple):
    """Consecutive rows of the log. No slate is cut, and either all are test rows or none is."""

    number: int
    rows: slice
    first_time: int
    snapshot: Snapshot  # the next one
    is_last: bool  # whether that snapshot follows at once


def cut_into_blocks(log: Path, history: History, split: Split, size: int) -> list[RowBlock]:
    """Blocks of about `size` rows. Rows that share a time are in one block, unless they are more
    than that. They then have several blocks to themselves."""
    times, test = Column(log, TIME), split.test_start
    slates = Column(log, SLATE) if history.schema.slate else None
    log_end = times[-1] + 1 if history.schema.timezone else split.rows * SECOND
    deployed = _snapshot("test_start", times[test], range(test), times, history)
    final = _snapshot("log_end", log_end, range(test, split.rows), times, history)

    cuts = {0, test, split.rows}
    for row in range(size, split.rows, size):
        tie_start, tie_stop = bisect_left(times, times[row]), bisect_right(times, times[row])
        cuts.add(tie_start)
        if tie_stop - tie_start > size:
            cuts |= {slate_start(slates, row), tie_stop}
    return [
        RowBlock(
            number,
            slice(start, stop),
            first_time=times[start],
            snapshot=deployed if start < test else final,
            is_last=stop in (test, split.rows),
        )
        for number, (start, stop) in enumerate(pairwise(sorted(cuts)))
    ]


def _snapshot(name: str, as_of: int, rows: range, times: Column, history: History) -> Snapshot:
    """After these rows, which are those since the snapshot before."""
    latest = times[rows.stop - 1]
    earliest_cutoff = latest - history.lateness - history.lag
    known = bisect_left(times, earliest_cutoff)
    latest_rows = slice(max(bisect_left(times, latest), rows.start), rows.stop)
    if name == "test_start" and as_of == latest:
        # Test rows share this time with earlier ones. They are new, even if they look the same.
        latest_rows = slice(rows.stop, rows.stop)
    earliest_end = times[known - 1] if known else NEVER
    return Snapshot(name, as_of, latest, earliest_cutoff, earliest_end, latest_rows)


@dataclass(frozen=True)
class Job:
    """What every task of a backfill is told. It is small, since it travels to Dask workers."""

    folder: Path  # for the tasks' files. It starts with `featurizer`, whose history is empty.
    log: Path
    split: Split
    blocks: list[RowBlock]
    partitions: int  # of each component whose keys are independent

    @property
    def featurizer(self) -> Featurizer:
        return _featurizer(self.folder / "featurizer")

    @cached_property
    def lessons(self) -> list[list[RowBlock]]:
        """The blocks, grouped into what must be learnt at once. That is one block, unless several
        share a time: `History.learning_order` needs all the rows of a time."""
        groups = groupby(self.blocks, lambda block: (block.first_time, block.snapshot))
        return [list(blocks) for _, blocks in groups]

    def save(self, name: str, block: RowBlock, array: Array) -> None:
        """Not as `.npy`, whose header Python 3.11 cannot safely parse in two threads at once."""
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        header = json.dumps([array.dtype.str, array.shape]).ljust(HEADER)
        with pa.output_stream(self.folder / name / str(block.number), "lz4") as file:
            file.write(header.encode())
            file.write(array.ravel().view(np.uint8))

    def load(self, name: str, block: RowBlock) -> Array:
        with pa.input_stream(self.folder / name / str(block.number), "lz4") as file:
            dtype, shape = json.loads(file.read(HEADER))
            array = np.empty(shape, dtype)
            if array.size:
                file.readinto(array.ravel().view(np.uint8))
        return array


_featurizer = lru_cache(1)(load_featurizer)  # once for each process; no folder is used twice
