"""Any supported file as Arrow batches, in file order. Text stays text, and no row is skipped."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.logs.io.delimited import delimited_batches
from leafclick.logs.io.layout import Layout, batch_rows, check_names, named
from leafclick.schema import InputError


def read_batches(path: Path, layout: Layout, encoding: str) -> Iterator[pa.Table]:
    """Yield the rows of a file. A file with a header and no rows gives one empty batch."""
    if layout.format == "parquet":
        yield from _parquet_batches(path)
    elif layout.format == "jsonl":
        from leafclick.logs.io.jsonl import jsonl_batches  # DuckDB is slow to import

        yield from jsonl_batches(path, encoding)
    else:
        size = batch_rows(len(layout.names))
        for block in delimited_batches(path, layout, encoding):
            yield from (block[start : start + size] for start in range(0, len(block) or 1, size))


def _parquet_batches(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = list(check_names(path, file.schema_arrow.names))
            batches = file.iter_batches(batch_rows(len(names)), use_threads=False)
            yield from named(batches, file.schema_arrow, names)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is cut short or damaged. Copy it again. ({error})") from None


def empty_rows(batch: pa.Table) -> pa.ChunkedArray | None:
    """Which rows have no value at all, as spreadsheets leave them. None when there are none."""
    if any(column.null_count == 0 for column in batch.columns):
        return None
    empty = batch.column(0).is_null()
    for column in batch.columns[1:]:
        empty = pc.and_(empty, column.is_null())
    return empty if pc.any(empty).as_py() else None
