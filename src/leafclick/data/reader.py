"""Any supported file as Arrow batches, in file order. Text stays text, and no row is skipped."""

import codecs
import re
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.data import layout as layouts
from leafclick.data.dataset import Reading
from leafclick.data.engine import connect, quoted, quoted_path
from leafclick.data.layout import MAX_COLUMNS, MAX_LINE, Layout, check_names
from leafclick.schema import InputError

_BATCH_CELLS = 2_000_000


def batch_rows(columns: int) -> int:
    return min(1 << 16, _BATCH_CELLS // max(columns, 1))


def read_batches(path: Path, reading: Reading, optional: str | None = None) -> Generator[pa.Table]:
    """Yield the rows of a file. A file with a header and no rows gives one empty batch."""
    layout = layouts.find_layout(path, reading, optional)
    if layout.format == "parquet":
        yield from _parquet_batches(path)
        return
    with _as_utf8(path, reading.encoding) as plain, connect() as database:
        try:
            if layout.format == "csv":
                names, query = list(layout.names), _csv_query(plain, layout)
            else:
                names, query = _jsonl_query(plain, path, database)
            batches = database.sql(query).to_arrow_reader(batch_rows(len(names)))
            yield from _named(batches, batches.schema, names)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise _explain(str(error), path) from None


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


@contextmanager
def _as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    """DuckDB would fetch an extension for most encodings, so Python decodes them."""
    if codecs.lookup(encoding).name == "utf-8":
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        plain = Path(folder) / "utf8"
        with layouts.open_text(path, encoding) as text, plain.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(text, copy)
        yield plain


def _source(path: Path) -> str:
    compression = "gzip" if layouts.is_gzip(path) else "uncompressed"
    return f"{quoted_path(path)}, compression = '{compression}', hive_partitioning = false"


def _csv_query(path: Path, layout: Layout) -> str:
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(layout.names)))
    return f"""
        FROM read_csv({_source(path)}, auto_detect = false, strict_mode = true, header = false,
            columns = {{{columns}}}, delim = {quoted(layout.delimiter)}, quote = '"', escape = '"',
            skip = {layout.skip}, max_line_size = {MAX_LINE}, buffer_size = {4 * MAX_LINE})"""


def _jsonl_query(plain: Path, path: Path, database: duckdb.DuckDBPyConnection) -> tuple[list, str]:
    """The keys come from every line, since a sample would miss one that first appears late."""
    source = f"{_source(plain)}, format = 'newline_delimited'"
    found = database.sql(f"""
        SELECT key FROM (
            SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
            FROM (SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects({source}))
        ) GROUP BY key ORDER BY max(place), key LIMIT {MAX_COLUMNS + 1}""").fetchall()
    names = list(check_names(path, [key for (key,) in found]))
    if not names:
        raise InputError(f"{path} is empty. Export it again, or leave it out.")
    columns = ", ".join(f"{quoted(name)}: 'VARCHAR'" for name in names)
    return names, f"FROM read_json({source}, records = true, columns = {{{columns}}})"


def _explain(message: str, path: Path) -> InputError:
    """Put DuckDB's complaint in terms of the user's file, without its advice to skip rows."""
    line = re.search(r"(?:on Line:|in line) (\d+)", message)
    where = f"{path}, line {line[1]}" if line else str(path)
    if fields := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        fault = f"{fields[2]} fields where {fields[1]} are expected"
    elif "unterminated quote" in message:
        fault = "a quoted value does not end where its field does"
    elif "Maximum line size" in message or "maximum_object_size" in message:
        return layouts.long_line(where)
    elif "Invalid unicode" in message or "UTF-8" in message:
        return layouts.wrong_encoding(where, "utf-8")
    elif "GZIP" in message or "gzip stream" in message:
        return layouts.cut_archive(path)
    elif "invalid state" in message:
        return InputError(f"{where} mixes kinds of line end. Save it with LF or CRLF throughout.")
    elif "Malformed JSON" in message or "JSON transform" in message:
        fault = "not one whole JSON object with distinct keys"
    else:
        return InputError(f"{where} cannot be read: {message.splitlines()[0]}")
    return InputError(f"{where}: {fault}. Mend that line, or copy the file again if it was cut.")


def empty_rows(batch: pa.Table) -> pa.ChunkedArray | None:
    """Which rows have no value at all, as spreadsheets leave them. None when there are none."""
    if any(column.null_count == 0 for column in batch.columns):
        return None
    empty = batch.column(0).is_null()
    for column in batch.columns[1:]:
        empty = pc.and_(empty, column.is_null())
    return empty if pc.any(empty).as_py() else None
