"""The files that a path, a folder or a glob stands for."""

import glob
import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from leafclick.logs.io import delta
from leafclick.logs.io.compression import SUFFIXES
from leafclick.schema import InputError

_NOT_LOGS = re.compile(
    r"^[.~]|^_[^=]*$|^(readme|licen[cs]e)\b|\.(md|ya?ml|dvc|crc|md5|sha256)$", re.I
)
_OTHER_TABLES = {"an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_files(path: Path) -> list[Path]:
    """The files of a path that a user typed, which must match something."""
    if files := expand(Path(path).expanduser(), Path()):
        return files
    raise InputError(f"No file matches {path}. Check the path.")


def expand(pattern: Path, root: Path) -> list[Path]:
    """The files that a path, a folder or a glob stands for, with `day_2` before `day_10`."""
    matches = [root / pattern]
    if matches[0].is_file():
        return matches
    if not matches[0].exists():
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names]
    files = _current({file for match in matches for file in _within(match)})
    unpacked_too = {f for f in files if f.suffix in SUFFIXES and f.with_suffix("") in files}
    return sorted(files - unpacked_too, key=_natural)


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in path.iterdir() if not _NOT_LOGS.search(child.name)]
    return [file for child in children for file in _within(child)]


def _current(files: set[Path]) -> set[Path]:
    """Without the files that a table format keeps only for its history."""
    for folder in {folder for file in files for folder in file.parents}:
        for kind, marker in _OTHER_TABLES.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{folder} is {kind} table, whose files may be outdated. {delta.REMEDY}."
                )
        if (folder / delta.LOG).is_dir():
            current = delta.current_files(folder)
            files = {file for file in files if file in current or not file.is_relative_to(folder)}
    return files


def _natural(path: Path) -> tuple[list[int | str], Path]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def partitions(path: Path) -> dict[str, str | None]:
    """The columns that Hive's layout keeps in the names of a file's folders.

    >>> partitions(Path("log/country=DE/day=2026-01-31/part-0.parquet"))
    {'country': 'DE', 'day': '2026-01-31'}
    """
    folders = takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts))
    pairs = [map(unquote, name.split("=", 1)) for name in folders][::-1]
    return {key: None if value in ("", _HIVE_NULL) else value for key, value in pairs}
