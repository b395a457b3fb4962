"""The rules of reading that have changed between releases. `Reading.rules` chooses among them."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from leafclick.logs.io import delta, folders, values


class Rules:
    def respelled(self, texts: pa.Array) -> pa.Array:
        return values.respelled(texts)

    def path_columns(self, path: Path) -> dict[str, str | None]:
        return folders.partitions(path) | delta.table_columns(path)

    def utc_columns(self, parquet_schema: Any) -> set[str]:
        """Spark and Hive write INT96 times in UTC, and Arrow reads them without a zone."""
        return {column.path for column in parquet_schema if column.physical_type == "INT96"}

    def doubts_quotes(self, lines: str) -> bool:
        """Whether CSV may have Spark's escaped quotes, which Arrow misreads without an error."""
        return '\\"' in lines
