"""DuckDB, kept within the compute limits and off the network."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from leafclick import compute


@contextmanager
def connect(spill_under: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database. It gets a third of the memory: Arrow batches need the rest."""
    memory = compute.memory() // 3
    with tempfile.TemporaryDirectory(dir=spill_under, prefix="leafclick-") as spill:
        settings: dict = {
            "threads": max(1, min(compute.threads(), memory // 250_000_000)),
            "memory_limit": f"{memory}B",
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


def quoted(text: str) -> str:
    """Text as an SQL literal.

    >>> print(quoted("it's"))
    'it''s'
    """
    return "'" + text.replace("'", "''") + "'"


def quoted_path(path: Path) -> str:
    """One file as an SQL literal. DuckDB would take `[1]` in its name for a glob."""
    return quoted(glob.escape(str(path.absolute())))
