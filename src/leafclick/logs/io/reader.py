"""Any supported file as Arrow batches, in file order. Text stays text, and no row is skipped."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io.delimited import delimited_batches
from leafclick.logs.io.layout import FileLayout, batch_rows, check_names, named
from leafclick.logs.io.options import Reading
from leafclick.logs.io.values import without_views
from leafclick.schema import InputError


def read_batches(
    path: Path, layout: FileLayout, reading: Reading, span: range | None
) -> Iterator[pa.Table]:
    """Yield the rows of a file. A file with a header and no rows gives one empty batch."""
    if layout.format == "parquet":
        yield from _parquet_batches(path, reading, span)
    elif layout.format == "jsonl":
        from leafclick.logs.io.jsonl import jsonl_batches  # DuckDB is slow to import

        yield from jsonl_batches(path, reading.encoding)
    else:
        size = batch_rows(len(layout.names))
        for block in delimited_batches(path, layout, reading, span):
            yield from (block[start : start + size] for start in range(0, len(block) or 1, size))


def _parquet_batches(path: Path, reading: Reading, groups: range | None) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    try:
        with pq.ParquetFile(
            path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        ) as file:
            names = list(check_names(path, file.schema_arrow.names))
            in_utc = reading.rules.utc_columns(file.schema)
            batches = file.iter_batches(batch_rows(len(names)), groups, use_threads=False)
            for table in named(batches, file.schema_arrow, names):
                if in_utc:
                    table = table.cast(pa.schema([_zoned(field, in_utc) for field in table.schema]))
                yield without_views(table)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is cut short or damaged. Copy it again. ({error})") from None


def _zoned(field: pa.Field, in_utc: set[str], parent: str = "") -> pa.Field:
    path = parent + field.name
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([_zoned(part, in_utc, f"{path}.") for part in field.type]))
    return field.with_type(pa.timestamp("us", "UTC")) if path in in_utc else field


def empty_rows(batch: pa.Table) -> pa.ChunkedArray | None:
    """Which rows have no value at all, as spreadsheets leave them. None when there are none."""
    if any(column.null_count == 0 for column in batch.columns):
        return None
    empty = batch.column(0).is_null()
    for column in batch.columns[1:]:
        empty = pc.and_(empty, column.is_null())
    return empty if pc.any(empty).as_py() else None
