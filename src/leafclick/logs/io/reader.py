"""Any supported file as Arrow batches, in file order. Text stays text, and no row is skipped."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.engine import connect, quoted, quoted_path
from leafclick.logs.io import layout as layouts
from leafclick.logs.io.delimited import delimited_batches
from leafclick.logs.io.layout import MAX_COLUMNS, Layout, check_names
from leafclick.schema import InputError

_BATCH_CELLS = 2_000_000


def batch_rows(columns: int) -> int:
    return min(1 << 16, _BATCH_CELLS // max(columns, 1))


def read_batches(path: Path, layout: Layout, encoding: str) -> Iterator[pa.Table]:
    """Yield the rows of a file. A file with a header and no rows gives one empty batch."""
    if layout.format == "parquet":
        yield from _parquet_batches(path)
    elif layout.format == "jsonl":
        yield from _jsonl_batches(path, encoding)
    else:
        size = batch_rows(len(layout.names))
        for block in delimited_batches(path, layout, encoding):
            yield from (block[start : start + size] for start in range(0, len(block) or 1, size))


def _named(batches: Iterator[pa.RecordBatch], schema: pa.Schema, names: list) -> Iterator[pa.Table]:
    batch = None
    for batch in batches:
        yield pa.Table.from_arrays(batch.columns, names)
    if batch is None:
        yield schema.empty_table().rename_columns(names)


def _parquet_batches(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = list(check_names(path, file.schema_arrow.names))
            batches = file.iter_batches(batch_rows(len(names)), use_threads=False)
            yield from _named(batches, file.schema_arrow, names)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is cut short or damaged. Copy it again. ({error})") from None


def _jsonl_batches(path: Path, encoding: str) -> Iterator[pa.Table]:
    with _as_utf8(path, encoding) as plain, connect() as database:
        compression = "gzip" if layouts.is_gzip(plain) else "uncompressed"
        source = f"""{quoted_path(plain)}, compression = '{compression}',
            format = 'newline_delimited', hive_partitioning = false"""
        try:
            names = _jsonl_keys(source, path, database)
            columns = ", ".join(f"{quoted(name)}: 'VARCHAR'" for name in names)
            rows = database.sql(
                f"FROM read_json({source}, records = true, columns = {{{columns}}})"
            )
            batches = rows.to_arrow_reader(batch_rows(len(names)))
            yield from _named(batches, batches.schema, names)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise _explain(str(error), path) from None


@contextmanager
def _as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    if layouts.is_utf8(encoding):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        plain = Path(folder) / "utf8"
        with layouts.open_text(path, encoding) as text, plain.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(text, copy)
        yield plain


def _jsonl_keys(source: str, path: Path, database: duckdb.DuckDBPyConnection) -> list[str]:
    """The keys come from every line, since a sample would miss one that first appears late."""
    found = database.sql(f"""
        SELECT key FROM (
            SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
            FROM (SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects({source}))
        ) GROUP BY key ORDER BY max(place), key LIMIT {MAX_COLUMNS + 1}""").fetchall()
    names = list(check_names(path, [key for (key,) in found]))
    if "" in names or len({name.lower() for name in names}) < len(names):
        raise InputError(f"{path} has an empty key, or two that differ only in case. Rename them.")
    if not names:
        raise InputError(f"{path} is empty. Export it again, or leave it out.")
    return names


def _explain(message: str, path: Path) -> InputError:
    """Put DuckDB's complaint in terms of the user's file, without its advice to skip rows."""
    line = re.search(r"in line (\d+)", message)
    where = f"{path}, near line {line[1]}" if line else str(path)
    if "maximum_object_size" in message:
        return layouts.long_line(where)
    if "UTF-8" in message:
        return layouts.wrong_encoding(where, "utf-8")
    if "GZIP" in message or "gzip stream" in message:
        return layouts.cut_archive(path)
    if line:
        return InputError(
            f"{where}: not one whole JSON object with distinct keys. Mend that line, or copy the "
            "file again if it was cut."
        )
    return InputError(f"{path} cannot be read: {message.splitlines()[0]}")


def empty_rows(batch: pa.Table) -> pa.ChunkedArray | None:
    """Which rows have no value at all, as spreadsheets leave them. None when there are none."""
    if any(column.null_count == 0 for column in batch.columns):
        return None
    empty = batch.column(0).is_null()
    for column in batch.columns[1:]:
        empty = pc.and_(empty, column.is_null())
    return empty if pc.any(empty).as_py() else None
