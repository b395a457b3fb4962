"""The files of a deployment, and the one step by which it changes."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from leafclick.deployment.record import SideEntry, VersionRecord
from leafclick.model.saved import LATEST, MANIFEST, is_deployment
from leafclick.schema import InputError
from leafclick.storage import naming_failures, read_json, share, sync

KEPT = 5  # versions. A reader that has followed the link has four more publications to finish in.


def version_folder(deployment: Path, number: int) -> Path:
    return deployment / f"v{number:06d}"


def rows_folder(deployment: Path, number: int) -> Path:
    return deployment / "kept" / f"rows-{number:06d}"


def side_folder(deployment: Path, entry: SideEntry) -> Path:
    return deployment / "kept" / f"{'sides' if entry.is_merged else 'side'}-{entry.number:06d}"


def model_folder(deployment: Path, number: int) -> Path:
    return deployment / "kept" / f"model-{number:06d}"


def retired_folder(deployment: Path, number: int) -> Path:
    return deployment / "kept" / f"retired-{number:06d}"


def require_deployment(folder: Path) -> None:
    if not is_deployment(folder):
        raise InputError(
            f"{folder} is not a deployment. `leafclick deploy MODEL FOLDER` makes one."
        )


class Transaction:
    """The making of one version, during which no other process changes the deployment."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._drafts = folder, folder / ".drafts"
        self.current = (folder / LATEST).resolve() if is_deployment(folder) else None
        self.number = max(_numbers(folder), default=0) + 1
        self._targets: list[Path] = []

    @classmethod
    @contextmanager
    def of(cls, folder: Path) -> Iterator[Self]:
        """Wait for the deployment's lock. The folder is made if need be."""
        if (folder / MANIFEST).exists():
            raise InputError(f"{folder} is a model. A deployment needs a folder of its own.")
        if (folder / LATEST).exists() and not (folder / LATEST).is_symlink():
            raise InputError(f"{folder / LATEST} is not a link. Move it, or use another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"), naming_failures(folder):
            change = cls(folder.resolve())
            shutil.rmtree(change._drafts, ignore_errors=True)  # what a killed process left
            change._drafts.mkdir()
            try:
                yield change
            finally:
                shutil.rmtree(change._drafts, ignore_errors=True)

    def draft(self, target: Path) -> Path:
        """A new folder, which `commit` will move to `target`."""
        self._targets.append(target)
        (self._drafts / target.name).mkdir()
        return self._drafts / target.name

    def new_version(self) -> Path:
        return self.draft(version_folder(self.folder, self.number))

    def commit(self, record: VersionRecord) -> Path:
        """Put the drafts in place, and the new version in service once they are all on disk."""
        version = version_folder(self.folder, self.number)
        record.write(self._drafts / version.name)
        for path in self._drafts.rglob("*"):
            sync(path)
        for target in self._targets:
            target.parent.mkdir(exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)  # a killed process got no further than this
            (self._drafts / target.name).rename(target)
            sync(target.parent)
        (self._drafts / LATEST).symlink_to(version.name)
        (self._drafts / LATEST).replace(self.folder / LATEST)
        sync(self.folder)
        self._delete_what_is_old(record)
        return version

    def _delete_what_is_old(self, latest: VersionRecord) -> None:
        """Keep the newest versions, those that undoing leads back to, and what they refer to."""
        numbers = _numbers(self.folder)
        kept, record = set(numbers[-KEPT:]), latest
        for _ in range(KEPT - 1):
            if record.undo_to in numbers:
                kept.add(record.undo_to)
                record = VersionRecord.read(version_folder(self.folder, record.undo_to)) or record
        needed = set()
        for number in numbers:
            version = version_folder(self.folder, number)
            if number not in kept:  # not renamed first, which a container's image would refuse
                (version / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(version)
            elif found := VersionRecord.read(version):
                needed |= {rows_folder(self.folder, entry.number) for entry in found.journal}
                needed |= {side_folder(self.folder, entry) for entry in found.side_rows}
                needed |= {model_folder(self.folder, kept.number) for kept in found.kept_models}
                needed |= {retired_folder(self.folder, old.number) for old in found.earlier_models}
        for path in self.folder.glob("kept/*"):
            if (
                re.fullmatch(r"(rows|sides?|model|retired)-\d{6,}", path.name)
                and path not in needed
            ):
                shutil.rmtree(path)


def link_model(source: Path, target: Path) -> None:
    """Fill a folder with a saved model that never changes, at no cost in space."""
    for name in (*read_json(source / MANIFEST)["sha256"], MANIFEST):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        share(source / name, target / name)


def _numbers(folder: Path) -> list[int]:
    names = (path.name for path in folder.iterdir())
    return sorted(int(name[1:]) for name in names if re.fullmatch(r"v(\d{6}|[1-9]\d{6,})", name))
