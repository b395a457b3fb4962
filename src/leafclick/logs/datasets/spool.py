"""The typed rows of each part of a log, kept in a folder that every task can reach."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from leafclick.engine import connect, quoted_path
from leafclick.logs.datasets import distinct
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import fold
from leafclick.logs.io.parts import Part
from leafclick.schema import SECOND, SLATE, TIME

_FINGERPRINTS = pa.schema({"fingerprint": pa.uint64()})


class Typed(NamedTuple):
    folder: Path
    scan: Scan
    names_slates: bool  # whether it may have made up ids, which are like @17


@dataclass(frozen=True)
class Spool:
    folder: Path
    dataset: Dataset

    @classmethod
    def create(cls, folder: Path, dataset: Dataset) -> Self:
        """The side tables are typed once, for every task to map into memory."""
        for k, store in enumerate(load_side_tables(dataset)):
            table = store.whole()
            with pa.ipc.new_file(folder / f"side-{k}", table.schema) as file:
                file.write(table)
        return cls(folder, dataset)

    def write(self, task: tuple[Part, int]) -> Typed:
        """Type a part that follows this many impressions, and hash each of its raw rows."""
        names_slates, rows = False, None
        (folder := self.folder / uuid4().hex).mkdir()
        with ExitStack() as files, connect(folder) as database:
            hashes = pq.ParquetWriter(folder / "hashes", _FINGERPRINTS, use_dictionary=False)
            files.enter_context(hashes)
            recorders = {
                name: files.enter_context(closing(distinct.Recorder(path)))
                for name, path in distinct.files(folder, self.dataset.meaning).items()
            }
            scan = Scan(self.dataset.with_scorers(recorders), *task)
            for batch, table in scan.read(self._side_tables()):
                if rows is None:
                    stream = files.enter_context(pa.output_stream(folder / "rows", "lz4"))
                    rows = files.enter_context(pa.ipc.new_stream(stream, table.schema))
                rows.write(table)
                hashes.write(_fingerprints(batch, database))
                if self.dataset.slate:
                    names_slates |= bool(pc.any(pc.starts_with(table[SLATE], "@")).as_py())
        recorders.clear()  # the scan is sent back, and open files could not go with it
        return Typed(folder, scan, names_slates)

    def read(self, parts: Sequence[Typed]) -> Iterator[pa.Table]:
        """The parts' rows in order. With no timestamps, row n of them all is at second n."""
        rows = 0
        for part in (part for part in parts if part.scan.rows):
            with pa.input_stream(part.folder / "rows", "lz4") as stream:
                for table in map(pa.table, pa.ipc.open_stream(stream)):
                    if self.dataset.time is None:
                        times = pa.array((rows + np.arange(len(table))) * SECOND)
                        table = table.set_column(table.column_names.index(TIME), TIME, times)
                    rows += len(table)
                    yield table

    def merge_values(self, parts: Sequence[Typed], folder: Path) -> None:
        """Write each text or vector column's distinct values in the folder."""
        schema = self.dataset.meaning
        for name, target in distinct.files(folder, schema).items():
            distinct.merge([distinct.files(part.folder, schema)[name] for part in parts], target)

    def count_duplicates(self, parts: Sequence[Typed]) -> int:
        """Rows that repeat an earlier one in every column of the file, the unused ones included."""
        files = ", ".join(quoted_path(part.folder / "hashes") for part in parts)
        query = f"""SELECT count(*) - count(DISTINCT fingerprint)
            FROM read_parquet([{files}], hive_partitioning = false)"""
        with connect(self.folder) as database:
            [(duplicates,)] = database.sql(query).fetchall()
        return duplicates

    def _side_tables(self) -> list[SideStore]:
        paths = (self.folder / f"side-{k}" for k in range(len(self.dataset.side_tables)))
        return [SideStore.of(pa.ipc.open_file(pa.memory_map(str(p))).read_all()) for p in paths]


def _fingerprints(batch: Batch, database: DuckDBPyConnection) -> pa.Table:
    columns = [batch.table[name] for name in sorted(batch.names, key=fold)]
    names = [f"c{at}" for at in range(len(columns))]
    rows = database.from_arrow(pa.table(columns, names))
    return rows.project(f"hash({', '.join(names)}) AS fingerprint").to_arrow_table()
