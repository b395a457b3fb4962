"""What git and DVC say of the project in the working directory."""

import json
import os
import subprocess
import sys
from pathlib import Path

from leafclick.schema import InputError

DVC = (sys.executable, "-m", "dvc")
# What a run writes is no change of its source.
RESULTS = (":(exclude)reports", ":(exclude)dvc.lock")
SOURCES = ("conf", "src", ":(glob)*.py", ":(glob)*/*.py")


def git(*arguments: str) -> str:
    """The output, which is empty if the command fails, as it does outside a repository."""
    done = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return "" if done.returncode else done.stdout


def commit() -> str:
    return git("rev-parse", "HEAD").strip()


def has_uncommitted_changes() -> bool:
    edited = git("status", "--porcelain", "--untracked-files=no", "--", ".", *RESULTS)
    return bool(edited or untracked_roots())


def sources() -> list[Path]:
    """The files of settings and code, whether or not git has been told of them."""
    return sorted(_listed("--cached", "--others", "--exclude-standard", "--", *SOURCES))


def untracked_roots() -> list[str]:
    """The sources that git has not been told of, or their folder if it knows nothing in that."""
    known = {folder for path in _listed() for folder in path.parents}
    new = _listed("--others", "--exclude-standard", "--", *SOURCES)
    roots = {next((p for p in (path, *path.parents) if p.parent in known), path) for path in new}
    return sorted(map(str, roots))


def _listed(*options: str) -> list[Path]:
    return [Path(name) for name in git("ls-files", "-z", *options).split("\0")[:-1]]


def stale_stages(target: str) -> list[str]:
    """The stages before `target` whose inputs or outputs have changed since DVC ran them."""
    if "DVC_STAGE" not in os.environ:  # DVC has no record of stages that it does not run
        return []
    command = [*DVC, "--wait-for-lock", "status", "--json", "--with-deps", target]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`dvc status` failed: {done.stderr.strip()}")
    status = json.loads(done.stdout.splitlines()[-1])
    return [stage for stage, changes in status.items() if stage != target and _differs(changes)]


def _differs(changes: object) -> bool:
    """A stage that always runs, or an output that is merely absent, is not out of date."""
    if isinstance(changes, dict | list):
        return any(map(_differs, changes.values() if isinstance(changes, dict) else changes))
    return changes in ("modified", "new", "changed command")
