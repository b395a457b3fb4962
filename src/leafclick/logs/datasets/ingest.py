"""A dataset's raw files as one typed Parquet log in time order."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from leafclick.engine import connect, quoted_path
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.summary import Sample, summarize
from leafclick.logs.io.layout import fold
from leafclick.logs.io.reader import batch_rows
from leafclick.schema import LABEL, TIME
from leafclick.storage import atomic

log = logging.getLogger(__name__)


def ingest(dataset: Dataset, target: Path) -> dict[str, Any]:
    """Write the typed log at `target`, and return a summary of it."""
    scan, sample, schema = Scan(dataset), Sample(), _schema(dataset)
    with atomic(target) as draft, connect(spill_under=draft.parent) as database:
        database.execute("CREATE TABLE fingerprints (fingerprint UBIGINT)")
        _write(_observed(scan, sample, database), schema, draft)
        scan.require_both_classes()
        duplicates = _count_duplicates(database)
        if not scan.in_order:
            _sort_by_time(draft, schema, database)
    return summarize(scan, sample) | {"duplicates": duplicates}


def _schema(dataset: Dataset) -> pa.Schema:
    features = [
        (name, pa.string() if role == "categorical" else pa.float64())
        for name, role in dataset.features.items()
    ]
    return pa.schema([(LABEL, pa.int8()), (TIME, pa.int64()), *features])


def _observed(scan: Scan, sample: Sample, database: DuckDBPyConnection) -> Iterator[pa.Table]:
    """Pass the typed rows on, keeping a sample of them and a 64-bit hash of each raw row."""
    for raw, table in scan:
        sample.add(table)
        columns = [raw[name] for name in sorted(raw.column_names, key=fold)]
        names = [f"c{at}" for at in range(len(columns))]
        rows = database.from_arrow(pa.table(columns, names))
        rows.project(f"hash({', '.join(names)})").insert_into("fingerprints")
        yield table


def _count_duplicates(database: DuckDBPyConnection) -> int:
    """Rows that repeat an earlier one in every column of the file, the unused ones included."""
    query = "SELECT count(*) - count(DISTINCT fingerprint) FROM fingerprints"
    [(duplicates,)] = database.sql(query).fetchall()
    database.execute("DROP TABLE fingerprints")
    return duplicates


def _sort_by_time(path: Path, schema: pa.Schema, database: DuckDBPyConnection) -> None:
    log.info("Sorting the rows by time")
    unsorted = path.rename(path.with_name(path.name + ".unsorted"))
    names = ", ".join(f"c{at}" for at in range(len(schema)))
    rows = database.sql(f"""
        SELECT {names} FROM read_parquet({quoted_path(unsorted)}, hive_partitioning = false)
        AS log({names}) ORDER BY c{schema.names.index(TIME)}, row_number() OVER ()""")
    batches = rows.to_arrow_reader(batch_rows(len(schema)))
    _write((pa.table(batch.columns, schema=schema) for batch in batches), schema, path)


def _write(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    """Row groups have a fixed size, so the bytes do not depend on how the rows were batched."""
    size = 2 * batch_rows(len(schema))
    waiting = schema.empty_table()
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=[TIME]) as writer:
        for table in chain(tables, [None]):
            waiting = waiting if table is None else pa.concat_tables([waiting, table])
            while len(waiting) >= (1 if table is None else size):
                writer.write_table(waiting[:size].combine_chunks())
                waiting = waiting[size:]
