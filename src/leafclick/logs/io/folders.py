"""The files that a path, a folder or a glob stands for."""

import glob
import logging
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from leafclick.logs.io import delta
from leafclick.logs.io.compression import SUFFIXES, is_empty
from leafclick.schema import InputError

log = logging.getLogger(__name__)
# Arrow's rule, for a file or a folder. As in Spark, a partition's name may start with _.
_HIDDEN = re.compile(r"\.|_[^=]*$")
# Files, and never folders, that people and their tools leave beside a log.
_NOTES = re.compile(r"(?i)(readme|licen[cs]e)(\.txt|\.rst)?|~.*|.*\.(md|ya?ml|dvc|crc|md5|sha256)")
_OTHER_TABLES = {"an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_files(path: Path) -> list[Path]:
    """The files of a path that a user typed, which must match something."""
    if files := expand(Path(path).expanduser(), Path()):
        return files
    raise InputError(f"No file matches {path}. Check the path.")


def expand(pattern: Path, root: Path) -> list[Path]:
    """The files that a path, a folder or a glob stands for, with `day_2` before `day_10`."""
    if (root / pattern).is_file():
        return [root / pattern]
    names = [str(pattern)]
    if not (root / pattern).exists():
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207
    files: set[Path] = set()
    left_out: set[Path] = set()
    for name in map(Path, names):
        if junk := _junk_in_match(name, pattern, root):
            left_out.add(junk)
        else:
            _gather(root / name, files, left_out)
    files = _current(files)
    kept = {f for f in files if not (f.suffix in SUFFIXES and f.with_suffix("") in files)}
    kept = {file for file in kept if not is_empty(file)} or kept
    left_out = {path for path in left_out | (files - kept) if path.name != delta.LOG}
    if left_out:
        _tell_once(root / pattern, tuple(sorted(left_out)))
    return sorted(kept, key=_natural)


def _is_junk(path: Path) -> bool:
    return bool(_HIDDEN.match(path.name) or (_NOTES.fullmatch(path.name) and path.is_file()))


def _junk_in_match(match: Path, pattern: Path, root: Path) -> Path | None:
    """The folder or the file of a match that is junk, unless the pattern asks for it by name."""
    asked = [part for part in pattern.parts if not part.startswith(("*", "?"))]
    for path in [*reversed(match.parents), match]:
        named = any(path.name == part or fnmatchcase(path.name, part) for part in asked)
        if _is_junk(root / path) and path.name and not (named and _HIDDEN.match(path.name)):
            return root / path
    return None


def _gather(path: Path, files: set[Path], left_out: set[Path]) -> None:
    if not path.is_dir():
        files.add(path)
    elif (path / delta.LOG).is_dir():
        inside = path.absolute()
        for file in delta.current_files(path):
            files.add(path / file.relative_to(inside) if file.is_relative_to(inside) else file)
    else:
        for child in path.iterdir():
            if _is_junk(child):
                left_out.add(child)
            else:
                _gather(child, files, left_out)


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
            files = {f for f in files if f.absolute() in current or not f.is_relative_to(folder)}
    return files


@lru_cache(64)
def _tell_once(pattern: Path, left_out: tuple[Path, ...]) -> None:
    names = ", ".join(repr(path.name) for path in left_out[:10])
    more = f" and {len(left_out) - 10:,} more" if len(left_out) > 10 else ""
    log.warning("In %s, left out as hidden, empty, a note or a copy: %s%s.", pattern, names, more)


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
