"""The default run, beside that of the last release: CPU time on one thread, and the model's size.

The release must be in this clone's history. The two run at once, so they share the machine's load.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pipeline import Run, default_run
from benchmarks.project import ROOT, is_present

RELEASE = "321fc30"
LOGS = ("simulated", "simulated_news", "kuairand")


@contextmanager
def released() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], cwd=temporary, input=archive, check=True)
        yield Path(temporary)


def main() -> None:
    print(f"| Log | Work | Now | At `{RELEASE}` | Ratio |\n|---|---|--:|--:|--:|")
    with released() as release, ThreadPoolExecutor(2) as pool:
        for log in filter(is_present, LOGS):
            now, then = pool.map(default_run, (ROOT, release), (log, log))
            _print_rows(log, now, then)


def _print_rows(log: str, now: Run, then: Run) -> None:
    for work, ours, theirs in (
        ("`dvc repro`, CPU seconds", now.whole, then.whole),
        ("`dvc repro package`, CPU seconds", now.to_package, then.to_package),
        ("`leafclick retrain`, against `dvc repro package`", now.retraining, then.to_package),
        ("`artifacts/model`, MB", now.model_bytes / 1e6, then.model_bytes / 1e6),
    ):
        if ours:
            print(
                f"| {log} | {work} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True
            )
