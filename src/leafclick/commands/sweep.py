"""A Hydra multirun in which each job is a DVC experiment, run in a copy of the project."""

import csv
import io
import json
import logging
import secrets
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dvc.api import read

from leafclick import config
from leafclick.commands.terminal import print_table
from leafclick.schema import InputError
from leafclick.stages import paths

log = logging.getLogger(__name__)


def sweep(arguments: Sequence[str]) -> None:
    config.load()
    jobs, prefix = config.sweep_jobs(arguments), f"sweep-{secrets.token_hex(3)}"
    columns, failed = {}, []
    for number, overrides in enumerate(jobs, 1):
        name, label = f"{prefix}-{number}", " ".join(overrides)
        log.info("Job %d of %d, experiment %s: %s", number, len(jobs), name, label)
        if _run_experiment(name, overrides):
            columns["\n".join([name, *overrides])] = _results(name)
        else:
            columns["\n".join([name, *overrides])] = {"data": "failed"}
            failed.append(label)
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    print_table(
        ["", *columns], [[row, *(c.get(row, "") for c in columns.values())] for row in rows]
    )
    if failed:
        raise InputError(f"{len(failed)} of {len(jobs)} jobs failed: {'; '.join(failed)}")


def _run_experiment(name: str, overrides: Sequence[str]) -> bool:
    """One at a time, since each uses every core, and since DVC's queue hides failures."""
    settings = [part for override in overrides for part in ("--set-param", override)]
    command = [sys.executable, "-m", "dvc", "exp", "run", "--temp", "--name", name, *settings]
    return subprocess.run(command, stdout=sys.stderr).returncode == 0


def _results(experiment: str) -> dict[str, str]:
    def text(path: Path) -> str:
        return read(path.as_posix(), rev=experiment, encoding="utf-8")

    results = {"data": "simulated" if json.loads(text(paths.SUMMARY))["simulated"] else "real"}
    for model, metrics in json.loads(text(paths.METRICS))["models"].items():
        results[f"NE of {model}"] = f"{metrics['ne']:.4f}"
    for row in csv.DictReader(io.StringIO(text(paths.CLAIMS))):
        size = f" {float(row['estimate']):+.2%}" if row["estimate"] else ""
        results[row["claim"]] = row["verdict"] + size
    return results
