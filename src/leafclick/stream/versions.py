"""A folder of published models: `v000001`, `v000002`, ... and the link `latest`."""

import re
import shutil
from pathlib import Path

from filelock import FileLock

from leafclick.model.model import Model
from leafclick.schema import InputError

LATEST = "latest"
KEPT = 5  # a reader that has followed the link has four more publications to finish in


def publish(model: Model, folder: Path) -> Path:
    """Add a version, point `latest` at it, and delete the oldest. A version never changes."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / LATEST).exists() and not (folder / LATEST).is_symlink():
        raise InputError(f"{folder / LATEST} is not a link. Move it, or publish in another folder.")
    with FileLock(folder / ".lock"):
        numbers = _numbers(folder)
        version = _path(folder, max(numbers, default=0) + 1)
        # A draft in a folder of our own, so that what a killed process left can be swept up.
        shutil.rmtree(drafts := folder / ".drafts", ignore_errors=True)
        model.save(drafts / version.name)
        (drafts / version.name).rename(version)
        (drafts / LATEST).symlink_to(version.name)
        (drafts / LATEST).replace(folder / LATEST)
        for number in numbers[: 1 - KEPT]:
            _path(folder, number).rename(_path(drafts, number))
        shutil.rmtree(drafts)
    return version


def _numbers(folder: Path) -> list[int]:
    names = (path.name for path in folder.iterdir())
    return sorted(int(name[1:]) for name in names if re.fullmatch(r"v(\d{6}|[1-9]\d{6,})", name))


def _path(folder: Path, number: int) -> Path:
    return folder / f"v{number:06d}"
