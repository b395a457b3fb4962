"""Events in a deployment's folder `served`, from the server that logs them to the update.

served/events.jsonl     every worker appends here
served/joining/         the events that an update has taken, and rows still to be learnt
served/rows/            the rows that were learnt: a log for the next training
served/set-aside/       the rows that were refused, or whose update was undone
"""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from leafclick.deployment.versions import require_deployment
from leafclick.storage import naming_failures


class ServedFolder:
    def __init__(self, deployment: Path) -> None:
        require_deployment(deployment)
        self.path = deployment / "served"
        self.events, self.joining = self.path / "events.jsonl", self.path / "joining"
        self.rows, self.set_aside = self.path / "rows", self.path / "set-aside"
        self.servers_lock = self.path / ".servers.lock"  # shared by the workers that are logging

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Wait for a lock, which the system releases if the process is killed."""
        with (self.path / f".{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def has_a_server(self) -> bool:
        with self.servers_lock.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


class FileSink:
    """Opens the file for each batch, under a lock, so that an update can take it at any moment."""

    def __init__(self, deployment: Path) -> None:
        self._folder = ServedFolder(deployment.absolute())
        self._folder.path.mkdir(exist_ok=True)
        self._presence = self._folder.servers_lock.open("a+")
        fcntl.flock(self._presence, fcntl.LOCK_SH)

    def write(self, lines: Sequence[bytes]) -> None:
        folder = self._folder
        folder.path.mkdir(exist_ok=True)  # in case someone has cleared it out
        with folder.locked("events"), naming_failures(folder.events):
            size = folder.events.stat().st_size if folder.events.exists() else 0
            try:
                with folder.events.open("a+b") as file:
                    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                        file.write(b"\n")  # a killed worker left part of a line
                    file.write(b"".join(lines))
            except OSError:
                if folder.events.is_file():
                    os.truncate(folder.events, size)
                raise

    def close(self) -> None:
        self._presence.close()
