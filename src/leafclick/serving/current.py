"""The version that a worker serves, and how it follows the folder to the next one.

The workers of one server share a temporary folder, `shared`:

    workers/PID.json     the `Version` that each one serves
    copies/NAME/         a model folder as a private deployment, for them all to map into memory
    reported/KEY         a fault that one of them has logged
"""

import gc
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from leafclick.deployment.versions import version_folder
from leafclick.model.model import Model, load_model
from leafclick.model.saved import LATEST, MANIFEST, is_deployment, write_files
from leafclick.schema import Frozen, InputError
from leafclick.serving.notices import is_first_report
from leafclick.serving.ranking import Ranker
from leafclick.storage import atomic, digest, write_text

log = logging.getLogger(__name__)
POLL = 0.2  # seconds between looks at the folder
RETRY = 30.0  # seconds until a version that did not load is tried again, though nothing changed


class Version(Frozen, frozen=True):
    name: str  # v000012 in a deployment; for a model folder, the start of `digest`
    digest: str  # of its manifest, and so of all its files
    source: Path  # what it was loaded from, which never changes
    written: float  # in seconds since 1970, as is `as_of`
    as_of: float | None


class Served(NamedTuple):
    """A request reads this once, so that one version gives all of its answer."""

    version: Version
    model: Model
    ranker: Ranker


class Current:
    """`served` is replaced only by a version that has loaded, and that `prepare` has warmed up."""

    served: Served

    def __init__(
        self,
        folder: Path,
        shared: Path,
        prepare: Callable[[Model, str], Ranker],
        on_failure: Callable[[], None],
    ) -> None:
        self._folder, self._shared = folder, shared
        self._prepare, self._on_failure = prepare, on_failure
        self._seen, self._retry_at = _stamp(folder), float("inf")
        try:
            self._serve(*self._open_latest())
        except Exception:
            # A worker that replaces another joins the others on the last version that was good.
            if not (others := sorted(shared.glob("workers/*.json"), key=os.path.getmtime)):
                raise
            version = Version.model_validate_json(others[-1].read_bytes())
            self._serve(version, load_model(version.source))
            self._seen = ()

    def follow(self, stop: threading.Event) -> None:
        """For a thread of its own, since loading takes much longer than a request."""
        while not stop.wait(POLL):
            self.refresh()

    def refresh(self) -> None:
        stamp = _stamp(self._folder)
        if stamp == self._seen and time.monotonic() < self._retry_at:
            return
        self._seen, self._retry_at = stamp, float("inf")
        if self._is_latest(self.served.version):
            return
        try:
            self._serve(*self._open_latest())
        except Exception as error:  # whatever is wrong with it, the old version stays
            self._retry_at = time.monotonic() + RETRY
            if _stamp(self._folder) == stamp:  # or else it was being written, or was pruned
                self._report(error)
        gc.collect()  # a model's caches refer to themselves, so only this frees the old ones

    def _is_latest(self, version: Version) -> bool:
        with suppress(OSError):
            latest = _latest(self._folder)
            is_renamed = is_deployment(self._folder) and latest != version.source  # as by undo
            return not is_renamed and digest(latest / MANIFEST) == version.digest
        return False

    def _open_latest(self) -> tuple[Version, Model]:
        latest = _latest(self._folder)
        if is_deployment(self._folder):
            model = load_model(latest)
            manifest = digest(latest / MANIFEST)
            name, source = latest.name, latest
        else:
            with FileLock(self._shared / "lock"):
                manifest, source = _private_copy(latest, self._shared / "copies")
                name, model = source.name, load_model(source)
        as_of = model.as_of.timestamp() if model.as_of else None
        written = latest.stat().st_mtime
        version = Version(name=name, digest=manifest, source=source, written=written, as_of=as_of)
        return version, model

    def _serve(self, version: Version, model: Model) -> None:
        served = Served(version, model, self._prepare(model, version.name))
        if version not in versions_in_service(self._shared):
            log.info("Serving version %s of %s", version.name, self._folder)
        self.served = served
        with suppress(OSError):  # a full disk must not hold a version back
            write_text(self._shared / "workers" / f"{os.getpid()}.json", version.model_dump_json())

    def _report(self, error: Exception) -> None:
        cause = error if isinstance(error, InputError | OSError) else repr(error)
        message = f"Version {self.served.version.name} stays, as the new one does not load: {cause}"
        if is_first_report(self._shared, message):
            log.error("error: %s", message)
            self._on_failure()


def versions_in_service(shared: Path) -> list[Version]:
    """One for each worker that is alive."""
    versions = []
    for file in shared.glob("workers/*.json"):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(int(file.stem), 0)  # no signal is sent: this only asks whether it exists
            versions.append(Version.model_validate_json(file.read_bytes()))
    return versions


def _latest(folder: Path) -> Path:
    return Path(os.path.realpath(folder / LATEST if is_deployment(folder) else folder))


def _stamp(folder: Path) -> tuple:
    """It changes with the version, and as the files of a version arrive or are mended."""
    try:
        latest = _latest(folder)
        files = [(path.name, path.lstat()) for path in sorted(latest.iterdir())]
    except OSError as error:
        return (str(error),)
    return latest, *((name, file.st_ino, file.st_size, file.st_mtime_ns) for name, file in files)


def _private_copy(folder: Path, copies: Path) -> tuple[str, Path]:
    """The digest of a model folder's manifest, and a deployment that holds just that model.

    The folder itself is not mapped into memory: a `cp` over its files would crash the workers.
    """
    manifest = digest(folder / MANIFEST) if (folder / MANIFEST).is_file() else "absent"
    copy = copies / manifest[:12]
    if not copy.exists():
        model = load_model(folder)
        if digest(folder / MANIFEST) != manifest:  # it was replaced meanwhile
            return _private_copy(folder, copies)
        with atomic(copy) as draft:
            write_files(version := version_folder(draft, 1), model)
            (draft / LATEST).symlink_to(version.name)
    in_service = {version.source for version in versions_in_service(copies.parent)}
    for old in set(copies.iterdir()) - {copy, *in_service}:
        shutil.rmtree(old)
    return manifest, copy
