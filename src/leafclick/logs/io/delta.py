"""The files of a Delta table's current version. Those that it has removed stay on disk."""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from leafclick.schema import InputError

LOG = "_delta_log"
REMEDY = "Export the table's rows as plain Parquet"
Columns = dict[str, str | None]


def table_of(path: Path) -> Path | None:
    """The Delta table that a path is in, or is."""
    return next((folder for folder in (path, *path.parents) if (folder / LOG).is_dir()), None)


def current_files(table: Path) -> dict[Path, Columns]:
    """Each file, with the value that each of the table's columns has if the file lacks it: that of
    its partition, or none, for a column that was added later."""
    return _current_files(table.absolute(), (table / LOG).stat().st_ctime_ns)


@lru_cache(8)
def _current_files(table: Path, _last_commit: int) -> dict[Path, Columns]:
    try:
        import deltalake  # slow to import, and not in the small install
    except ImportError:
        raise InputError(f"{table} is a Delta table. Run `pip install deltalake`.") from None
    try:
        version = deltalake.DeltaTable(table)
        if version.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise InputError(f"{table} is a Delta table with column mapping. {REMEDY}.")
        may_delete = "deletionVectors" in (version.protocol().reader_features or ())
        if may_delete and pa.table(version.deletion_vectors()).num_rows:
            raise InputError(f"{table} is a Delta table with deletion vectors. {REMEDY}.")
        actions = pa.table(version.get_add_actions(flatten=True))
    except (deltalake.exceptions.DeltaError, OSError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{table / LOG} cannot be read ({reason}). {REMEDY}.") from None
    blank: Columns = dict.fromkeys(field.name for field in version.schema().fields)
    partitioned = version.metadata().partition_columns
    partitions = {n: actions[f"partition.{n}"].cast(pa.string()).to_pylist() for n in partitioned}
    files = {}
    for k, uri in enumerate(actions["path"].to_pylist()):  # `file_uris` garbles an absolute one
        file = table / unquote(urlsplit(uri).path if uri.startswith("file:") else uri)
        if not file.is_file():
            raise InputError(f"{file} belongs to the Delta table, and is missing. Copy it again.")
        files[file] = blank | {name: column[k] for name, column in partitions.items()}
    return files


def table_columns(file: Path) -> Columns:
    table = table_of(file.absolute())
    return current_files(table).get(file.absolute(), {}) if table else {}


def refuse_unordered(files: list[Path]) -> None:
    """For a log with no time column. A table's files have random names."""
    for folder, following in pairwise(file.parent for file in files):
        if folder == following and (table := table_of(folder)):
            raise InputError(
                f"{table} is a Delta table, whose rows have no order, and the log has no time "
                "column. Name one with --time, or export the rows in order as one file."
            )
