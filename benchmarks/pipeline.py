"""The whole default run, beside LightGBM's own training within it: CPU time on one thread."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.project import ONE_THREAD, ROOT, compiled, project, repro_cpu_seconds, stage_costs


class Run(NamedTuple):
    """CPU seconds with DVC's own, and what each stage cost."""

    to_package: float
    whole: float
    stages: list[dict]


@cache
def default_run(root: Path) -> Run:
    """The run of the project at `root`, with its kernels compiled. `release` shares ours."""
    with compiled({}, root=root) as source, project(ONE_THREAD, None, root, source) as folder:
        to_package = repro_cpu_seconds(folder, "package")
        return Run(to_package, to_package + repro_cpu_seconds(folder), stage_costs(folder))


def main() -> None:
    run = default_run(ROOT)
    print("| Stage | CPU seconds | Of those, in LightGBM | Peak GB |\n|---|--:|--:|--:|")
    for cost in run.stages:
        times = f"{cost['cpu']:.1f} | {cost['lightgbm']:.1f}"
        print(f"| {cost['stage']} | {times} | {cost['bytes'] / 1e9:.1f} |")
    stages, lightgbm = (sum(cost[key] for cost in run.stages) for key in ("cpu", "lightgbm"))
    print(f"| DVC itself | {run.whole - stages:.1f} | | |\n")
    print("| Work | CPU seconds | In LightGBM's training | Ratio |\n|---|--:|--:|--:|")
    times = f"{run.whole:.0f} | {lightgbm:.0f} | {run.whole / lightgbm:.2f}"
    print(f"| The whole default run | {times} |")
