"""The default run, beside that of the last release: CPU time on one thread.

The release must be in this clone's history. The two run at once, so they share the machine's load.
"""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.pipeline import default_run
from benchmarks.project import ROOT

RELEASE = "c416583"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], cwd=temporary, input=archive, check=True)
        ours, released = pool.map(default_run, (ROOT, Path(temporary)))
    print(f"| Command | CPU seconds | At `{RELEASE}` | Ratio |\n|---|--:|--:|--:|")
    for command, now, then in (
        ("dvc repro package", ours.to_package, released.to_package),
        ("dvc repro", ours.whole, released.whole),
    ):
        print(f"| `{command}` | {now:.0f} | {then:.0f} | {now / then:.2f} |")
