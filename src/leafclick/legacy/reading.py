"""Files as release 0.1 read them: `read.version: 1`.

A saved model must read values by the rules that it was trained with, or its categories and times
would no longer match those that it knows.
"""

from pathlib import Path
from typing import Any

import pyarrow as pa

from leafclick.logs.io.rules import Rules


class FirstRules(Rules):
    def respelled(self, texts: pa.Array) -> pa.Array:
        """A no-break space, and the decimal zero 0E-9, stay as written."""
        return texts

    def path_columns(self, path: Path) -> dict[str, str | None]:
        """Hive's folders give no columns."""
        return {}

    def utc_columns(self, parquet_schema: Any) -> set[str]:
        """INT96 times are local, like any other time with no zone."""
        return set()

    def doubts_quotes(self, lines: str) -> bool:
        """Lines with a backslash before a quote are taken however Arrow parses them."""
        return False


def with_reading_version(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved model's dataset file. Release 0.1 wrote no version in it."""
    return saved | {"read": {"version": 1} | saved["read"]}
