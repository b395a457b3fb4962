"""What git and DVC say of the project in the working directory."""

import json
import os
import subprocess
import sys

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
    return bool(edited or untracked_sources())


def untracked_sources() -> list[str]:
    """Settings and code that git has not been told of."""
    listed = git("ls-files", "-z", "--others", "--exclude-standard", "--", *SOURCES)
    return listed.split("\0")[:-1]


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
