"""A dataset's raw files as one typed Parquet log in time order."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from leafclick.engine import connect
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.slates import SlateCounts
from leafclick.logs.datasets.summary import Sample, summarize
from leafclick.logs.io.layout import batch_rows, fold
from leafclick.logs.io.sort import sorted_file
from leafclick.schema import SLATE, TIME
from leafclick.storage import atomic

log = logging.getLogger(__name__)


def ingest(dataset: Dataset, target: Path) -> dict[str, Any]:
    """Write the typed log at `target`, and return a summary of it."""
    scan, sample, slates = Scan(dataset), Sample(), SlateCounts(dataset)
    with atomic(target) as draft:
        with connect(spill_under=draft.parent) as database:
            database.execute("CREATE TABLE fingerprints (fingerprint UBIGINT)")
            _write(_observed(scan, sample, database), draft)
            scan.check()
            duplicates = _count_duplicates(database)
        if dataset.slate or not scan.in_order:
            _sort_by_time(draft, slates if dataset.slate else None)
    return summarize(scan, sample, slates) | {"duplicates": duplicates}


def _observed(scan: Scan, sample: Sample, database: DuckDBPyConnection) -> Iterator[pa.Table]:
    """Pass the typed rows on, keeping a sample of them and a 64-bit hash of each raw row."""
    for batch, table in scan:
        sample.add(table)
        columns = [batch.table[name] for name in sorted(batch.names, key=fold)]
        names = [f"c{at}" for at in range(len(columns))]
        rows = database.from_arrow(pa.table(columns, names))
        rows.project(f"hash({', '.join(names)})").insert_into("fingerprints")
        yield table


def _count_duplicates(database: DuckDBPyConnection) -> int:
    """Rows that repeat an earlier one in every column of the file, the unused ones included."""
    query = "SELECT count(*) - count(DISTINCT fingerprint) FROM fingerprints"
    [(duplicates,)] = database.sql(query).fetchall()
    return duplicates


def _sort_by_time(path: Path, slates: SlateCounts | None) -> None:
    log.info("Sorting the rows by time")
    unsorted = path.rename(path.with_name(path.name + ".unsorted"))
    tables = sorted_file(unsorted, pq.read_schema(unsorted), TIME, SLATE if slates else None)
    _write(slates.observe(tables) if slates else tables, path)


def _write(tables: Iterator[pa.Table], path: Path) -> None:
    """Row groups have a fixed size, so the bytes do not depend on how the rows were batched."""
    if (waiting := next(tables, None)) is None:
        return
    schema, size = waiting.schema, 2 * batch_rows(waiting.num_columns)
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=[TIME]) as writer:
        for table in chain(tables, [None]):
            waiting = waiting if table is None else pa.concat_tables([waiting, table])
            while len(waiting) >= (1 if table is None else size):
                writer.write_table(waiting[:size].combine_chunks())
                waiting = waiting[size:]
