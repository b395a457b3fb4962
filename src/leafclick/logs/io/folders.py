"""The files that a path, a folder or a glob stands for."""

import glob
import re
from pathlib import Path

from leafclick.schema import InputError

_NOT_LOGS = re.compile(r"^[._~]|^(readme|licen[cs]e)\b|\.(md|ya?ml|dvc|crc|md5|sha256)$", re.I)


def expand(pattern: Path, root: Path) -> list[Path]:
    """The files that a path, a folder or a glob stands for, with `day_2` before `day_10`."""
    matches = [root / pattern]
    if not matches[0].exists():
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names]
    files = {file for match in matches for file in _within(match)}
    unpacked_too = {
        file for file in files if file.suffix == ".gz" and file.with_suffix("") in files
    }
    return sorted(files - unpacked_too, key=_natural)


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in path.iterdir() if not _NOT_LOGS.search(child.name)]
    return [file for child in children for file in _within(child)]


def _natural(path: Path) -> tuple[list[int | str], Path]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def find_files(path: Path) -> list[Path]:
    """The same for a path that a user typed, which must match something."""
    if files := expand(Path(path).expanduser(), Path()):
        return files
    raise InputError(f"No file matches {path}. Check the path.")
