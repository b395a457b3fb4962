"""`leafclick upgrade`: bring a project made by an earlier release up to date."""

import difflib
import sysconfig
from pathlib import Path

from leafclick import config
from leafclick.logs.datasets.dataset import pipeline_folder
from leafclick.migration.changes import Change, changes
from leafclick.storage import write_text


def upgrade(dry_run: bool) -> None:
    format = config.load(outdated_ok=True).values["format"]
    if format == config.FORMAT:
        print("This project is up to date.")
        return
    found = changes(Path(), format, pipeline_folder())
    for change in found:
        print(_diff(change), end="")
    for change in found:
        for note in change.notes:
            print(f"To check in {change.path}: {note}")
    if dry_run:
        print("Nothing was changed. Run `leafclick upgrade` to make these changes.")
        return
    write_text(Path(".environment"), sysconfig.get_path("scripts"))  # stages need this leafclick
    for change in found:
        if change.after != change.before:
            write_text(change.path, change.after)
    print(
        f"The project now has format {config.FORMAT}, with settings that keep its results. "
        "Run `dvc repro`, then commit."
    )


def _diff(change: Change) -> str:
    if change.before is None:
        return f"New file {change.path}\n"
    before, after = (text.splitlines() for text in (change.before, change.after))
    lines = difflib.unified_diff(
        before, after, str(change.path), str(change.path), n=1, lineterm=""
    )
    return "".join(f"{line}\n" for line in lines)
