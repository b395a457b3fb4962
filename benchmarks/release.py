"""The default run beside that of the last release, which must be in this clone's history."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.project import ROOT, project

RELEASE = "c416583"
WARM_UP = {"simulate.rows": 20_000, "simulate.click_rate": 0.1}


def main(dataset: dict | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], cwd=temporary, input=archive, check=True)
        released, ours = (_cpu_seconds(root, dataset) for root in (Path(temporary), ROOT))
    print("| Command | CPU seconds | At the release | Ratio |\n|---|--:|--:|--:|")
    for command, now, then in zip(("dvc repro package", "dvc repro"), ours, released, strict=True):
        print(f"| `{command}` | {now:.0f} | {then:.0f} | {now / then:.2f} |")


def _cpu_seconds(root: Path, dataset: dict | None) -> list[float]:
    """Up to the saved model, and in all. A small run first compiles the kernels."""
    with project(dataset=WARM_UP, root=root) as folder:
        subprocess.run(["dvc", "repro", "package"], cwd=folder, stdout=2, check=True)
        with project(dataset=dataset, root=root, source=folder / "src") as timed:
            start, spent = sum(os.times()[2:4]), []
            for targets in (["package"], []):
                subprocess.run(["dvc", "repro", *targets], cwd=timed, stdout=2, check=True)
                spent.append(sum(os.times()[2:4]) - start)
    return spent
