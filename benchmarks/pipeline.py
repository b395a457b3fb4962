"""The whole default run, beside LightGBM's own training within it: CPU time on one thread."""

import atexit
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.project import ONE_THREAD, ROOT, compiled, cpu_seconds, project, stage_costs


class Run(NamedTuple):
    """CPU seconds with DVC's own, and what each stage cost."""

    to_package: float
    whole: float | None  # on the default log only
    retraining: float | None  # with today's code only
    model_bytes: int
    stages: list[dict]


_until_exit = ExitStack()
atexit.register(_until_exit.close)


@cache
def _warm_source(root: Path) -> Path:
    """With the kernels of every stage compiled, those for slates among them."""
    with compiled({}, root=root) as source:
        news = compiled({"dataset": "simulated_news"}, "package", root=root, source=source)
        return _until_exit.enter_context(news)


@cache
def default_run(root: Path, log: str) -> Run:
    """The run of the project at `root`, with its kernels compiled. `release` shares ours."""
    settings, is_default = ONE_THREAD | {"dataset": log}, log == "simulated"
    with project(settings, None, root, _warm_source(root)) as folder:
        to_package = cpu_seconds(folder, "dvc", "repro", "package")
        whole = to_package + cpu_seconds(folder, "dvc", "repro") if is_default else None
        retraining = None
        if root == ROOT:
            retraining = cpu_seconds(folder, "leafclick", "retrain", "-o", "retrained")
        files = filter(Path.is_file, (folder / "artifacts/model").rglob("*"))
        size = sum(path.stat().st_size for path in files)
        return Run(to_package, whole, retraining, size, stage_costs(folder))


def main() -> None:
    run = default_run(ROOT, "simulated")
    print("| Stage | CPU seconds | Of those, in LightGBM | Peak GB |\n|---|--:|--:|--:|")
    for cost in run.stages:
        times = f"{cost['cpu']:.1f} | {cost['lightgbm']:.1f}"
        print(f"| {cost['stage']} | {times} | {cost['bytes'] / 1e9:.1f} |")
    stages, lightgbm = (sum(cost[key] for cost in run.stages) for key in ("cpu", "lightgbm"))
    print(f"| DVC itself | {run.whole - stages:.1f} | | |\n")
    print("| Work | CPU seconds | In LightGBM's training | Ratio |\n|---|--:|--:|--:|")
    times = f"{run.whole:.0f} | {lightgbm:.0f} | {run.whole / lightgbm:.2f}"
    print(f"| The whole default run | {times} |")
