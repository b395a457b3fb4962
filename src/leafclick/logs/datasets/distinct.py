"""The distinct texts and vectors of a log, in a file for each column beside the typed log.

The typed log holds only their fingerprints, so a vector that a million rows share is stored once.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.engine import connect, quoted_path
from leafclick.logs.datasets.roles.scored import fingerprints
from leafclick.schema import Array, Schema
from leafclick.storage import atomic

_COLUMNS = pa.schema({"fingerprint": pa.float64(), "value": pa.binary()})
_BATCH_ROWS = 2048


def files(folder: Path, schema: Schema) -> dict[str, Path]:
    """By the names of the columns' scores."""
    return {name: folder / f"values{number}.parquet" for number, name in enumerate(schema.scored)}


class Recorder:
    """A scorer that gives fingerprints, and writes the values that it has not met before."""

    def __init__(self, path: Path) -> None:
        self._writer = pq.ParquetWriter(path, _COLUMNS, use_dictionary=False)
        self._met: set[float] = set()

    def __call__(self, values: Sequence[bytes]) -> Array:
        found = fingerprints(values)
        new = {f: v for f, v in zip(found.tolist(), values, strict=True) if f not in self._met}
        if new:
            self._met.update(new)
            self._writer.write_table(pa.table([list(new), list(new.values())], schema=_COLUMNS))
        return found

    def close(self) -> None:
        self._writer.close()


def merge(recorded: Sequence[Path], target: Path) -> None:
    """Each value of these recorders' files once, in the order of the fingerprints."""
    paths = ", ".join(map(quoted_path, recorded))
    query = f"FROM read_parquet([{paths}], hive_partitioning = false) ORDER BY fingerprint"
    last = np.nan
    with (
        connect(spill_under=target.parent) as database,
        closing(database.sql(query).to_arrow_reader(_BATCH_ROWS)) as batches,
        atomic(target) as draft,
        pq.ParquetWriter(draft, _COLUMNS, use_dictionary=False, write_statistics=False) as writer,
    ):
        waiting = _COLUMNS.empty_table()
        for batch in batches:
            found = batch["fingerprint"].to_numpy()
            new = pa.table(batch).cast(_COLUMNS).filter(found != np.append(last, found[:-1]))
            waiting, last = pa.concat_tables([waiting, new]), found[-1]
            # Row groups have a fixed size, so the bytes do not depend on how the log was cut up.
            while len(waiting) >= _BATCH_ROWS:
                writer.write_table(waiting[:_BATCH_ROWS].combine_chunks())
                waiting = waiting[_BATCH_ROWS:]
        writer.write_table(waiting.combine_chunks())


def read_values(path: Path, wanted: Array) -> Iterator[list[bytes]]:
    """The values of these distinct, ascending fingerprints, in that order and some at a time."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        for group in range(file.num_row_groups if len(wanted) else 0):
            found = file.read_row_group(group, ["fingerprint"], use_threads=False)[0].to_numpy()
            nearest = np.searchsorted(wanted, found).clip(max=len(wanted) - 1)
            if (is_wanted := wanted[nearest] == found).any():
                values = file.read_row_group(group, ["value"], use_threads=False)[0]
                yield values.filter(is_wanted).to_pylist()


def mean_size(path: Path) -> float:
    """Of a value, in bytes. The first values are a random sample, being sorted by a hash."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        sample = file.read_row_group(0, ["value"], use_threads=False)[0]
    return max(sample.nbytes / max(len(sample), 1), 1)
