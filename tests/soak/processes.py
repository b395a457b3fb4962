"""Processes to kill, and what they leave behind."""

import os
import resource
import signal
import subprocess
import time
from contextlib import suppress

from projects import contents


class Process:
    """A command in a process group of its own. Its output is appended to `log`."""

    def __init__(self, folder, log, *command, file_size=None):
        self.folder, self.log, self.file_size = folder, log, file_size
        self.command = list(map(str, command))
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self._offset = output.tell()
            self._process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=self._limit_files if self.file_size else None,
            )

    def _limit_files(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.file_size, self.file_size))

    @property
    def said(self):
        """Its output since it last started."""
        return self.log.read_bytes()[self._offset :].decode(errors="replace")

    def until(self, condition, seconds=900, pause=0.02):
        """Wait for `condition`. False if the process ends first."""
        deadline = time.monotonic() + seconds
        while not condition():
            if self._process.poll() is not None:
                return False
            assert time.monotonic() < deadline, f"{self.command} is stuck:\n{self.said[-2000:]}"
            time.sleep(pause)
        return True

    def hear(self, words):
        assert self.until(lambda: words in self.said), f"{self.command}:\n{self.said[-2000:]}"

    def wait(self):
        self.until(lambda: False)
        return self._process.returncode

    def succeed(self):
        assert self.wait() == 0, f"{self.command} failed:\n{self.said[-3000:]}"

    def kill(self):
        """Says whether it was still running."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait() == -signal.SIGKILL

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def drafts(folder):
    return {path.parent for path in folder.glob(".partial-*/new")}


def assert_same_files(folder, reference):
    ours, theirs = contents(folder), contents(reference)
    different = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    assert not different, f"{folder} differs from {reference} in {different}"


def assert_named_failure(process):
    """A write that found no room must end in one line that says where."""
    assert process.wait() != 0, f"{process.command} did not notice the full disk"
    said = process.said
    assert "Traceback" not in said and "File too large: '" in said, said[-3000:]
