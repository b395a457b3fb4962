"""A stable sort of more rows than fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import pyarrow as pa

from leafclick.logs.io.layout import batch_rows


def external_sort(
    tables: Iterable[pa.Table], by: str, group: str | None = None, scratch: Path | None = None
) -> Iterator[pa.Table]:
    """The rows in the order of the column `by`. Ties keep their order.

    Rows that share a value of `group` stay together, where the least of their `by` belongs.
    """
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    tables = iter(tables)
    if (first := next(tables, None)) is None:
        return
    with tempfile.TemporaryDirectory(dir=scratch, prefix="leafclick-") as folder:
        spool = Path(folder) / "rows.parquet"
        with pq.ParquetWriter(spool, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        yield first.slice(0, 0)
        yield from sorted_file(spool, first.schema, by, group)


def sorted_file(path: Path, schema: pa.Schema, by: str, group: str | None) -> Iterator[pa.Table]:
    """The same for rows that are already in a Parquet file. It spills beside that file."""
    from leafclick.engine import connect, quoted_path  # DuckDB is slow to import

    names = ", ".join(f"c{at}" for at in range(len(schema)))  # no user's text enters the SQL
    rows = f"""(SELECT *, row_number() OVER () AS place
        FROM read_parquet({quoted_path(path)}, hive_partitioning = false) AS log({names}))"""
    key = f"c{schema.names.index(by)}"
    query = f"SELECT {names} FROM {rows} ORDER BY {key}, place"
    if group:
        shared = f"c{schema.names.index(group)}"
        groups = f"SELECT {shared}, min({key}) AS low, min(place) AS top FROM {rows} GROUP BY ALL"
        query = f"""SELECT {names} FROM {rows} JOIN ({groups}) USING ({shared})
            ORDER BY low, top, place"""
    with (
        connect(spill_under=path.parent) as database,
        closing(database.sql(query).to_arrow_reader(batch_rows(len(schema)))) as batches,
    ):
        for batch in batches:
            yield pa.table(batch.columns, schema.names).cast(schema)
