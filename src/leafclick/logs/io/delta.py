"""The files of a Delta table's current version. Those that it has removed stay on disk."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from leafclick.schema import InputError

LOG = "_delta_log"
REMEDY = "Export the table's rows as plain Parquet"
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(\.\d{10}\.\d{10})?\.parquet")


def current_files(table: Path) -> set[Path]:
    added: dict[str, dict[str, Any]] = {}
    metadata: dict[str, Any] = {}
    try:
        for actions in _versions(table / LOG):
            # One commit may remove a file and add it again, in either order.
            for action in sorted(actions, key=lambda action: not action.get("remove")):
                if remove := action.get("remove"):
                    added.pop(remove["path"], None)
                if add := action.get("add"):
                    added[add["path"]] = add
                metadata = action.get("metaData") or metadata
    except (ValueError, KeyError, AttributeError, OSError, pa.ArrowException) as error:
        raise InputError(f"{table / LOG} cannot be read ({error}). {REMEDY}.") from None
    if feature := _unsupported(added, metadata):
        raise InputError(f"{table} is a Delta table with {feature}. {REMEDY}.")
    files = {table / unquote(path) for path in added}
    for file in sorted(file for file in files if not file.is_file()):
        raise InputError(
            f"{file} belongs to the Delta table, and is missing. Copy the table again."
        )
    return files


def _versions(log: Path) -> Iterator[list[dict[str, Any]]]:
    """The actions of the last checkpoint, and of each commit after it."""
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    checkpoints = [match for path in log.iterdir() if (match := _CHECKPOINT.fullmatch(path.name))]
    start = max((int(match[1]) for match in checkpoints), default=-1)
    parts = [
        pq.ParquetFile(log / match[0]).read() for match in checkpoints if int(match[1]) == start
    ]
    yield [
        action
        for part in parts
        for action in part.select({"add", "metaData"} & set(part.column_names)).to_pylist()
    ]
    last = max((int(path.stem) for path in log.glob("[0-9]" * 20 + ".json")), default=0)
    for version in range(start + 1, last + 1):
        yield list(map(json.loads, (log / f"{version:020}.json").read_bytes().splitlines()))


def _unsupported(added: dict[str, dict[str, Any]], metadata: dict[str, Any]) -> str | None:
    if any(add.get("deletionVector") for add in added.values()):
        return "deletion vectors"
    if dict(metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        return "column mapping"
    partitions = metadata.get("partitionColumns") or []
    if any(path.count("=") < len(partitions) for path in map(unquote, added)):
        return "partition values that are not in its paths"
    return None
