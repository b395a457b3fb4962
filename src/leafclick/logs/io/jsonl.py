"""JSON Lines as text columns."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from leafclick.engine import connect, quoted, quoted_path
from leafclick.logs.io.compression import (
    compression,
    cut_archive,
    is_utf8,
    open_text,
    wrong_encoding,
)
from leafclick.logs.io.layout import MAX_COLUMNS, batch_rows, check_names, long_line, named
from leafclick.schema import EmptyFile, InputError


def jsonl_batches(path: Path, encoding: str) -> Iterator[pa.Table]:
    with _as_utf8(path, encoding) as plain, connect() as database:
        source = f"""{quoted_path(plain)}, compression = '{compression(plain) or "uncompressed"}',
            format = 'newline_delimited', hive_partitioning = false"""
        try:
            names = _jsonl_keys(source, path, database)
            columns = ", ".join(f"{quoted(name)}: 'VARCHAR'" for name in names)
            rows = database.sql(
                f"FROM read_json({source}, records = true, columns = {{{columns}}})"
            )
            batches = rows.to_arrow_reader(batch_rows(len(names)))
            yield from named(batches, batches.schema, names)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise _explain(str(error), path) from None


@contextmanager
def _as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    if is_utf8(encoding) and compression(path) in (None, "gzip"):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        plain = Path(folder) / "utf8"
        with open_text(path, encoding) as text, plain.open("w", encoding="utf-8") as copy:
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
        raise EmptyFile(f"{path} is empty. Export it again, or leave it out.")
    return names


def _explain(message: str, path: Path) -> InputError:
    """Put DuckDB's complaint in terms of the user's file, without its advice to skip rows."""
    line = re.search(r"in line (\d+)", message)
    where = f"{path}, near line {line[1]}" if line else str(path)
    if "maximum_object_size" in message:
        return long_line(where)
    if "UTF-8" in message:
        return wrong_encoding(where, "utf-8")
    if "GZIP" in message or "gzip stream" in message:
        return cut_archive(path)
    if line:
        return InputError(
            f"{where}: not one whole JSON object with distinct keys. Correct that line, or copy "
            "the file again if it was cut."
        )
    return InputError(f"{path} cannot be read: {message.splitlines()[0]}")
