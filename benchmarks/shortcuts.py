"""What the quicker defaults cost: the test NE of `best`, beside that of the last release.

`python -m benchmarks.shortcuts PROJECT RELEASED ...` takes pairs of projects that have run up to
`evaluate`. With none, it runs both default pipelines on each log that LEAFCLICK_DATA holds.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import accuracy
from benchmarks.project import is_present, project, repro
from benchmarks.release import RELEASE, released
from leafclick.evaluation.intervals import interval
from leafclick.stages import paths

MODELS = ("best", "trees", "lr")


def main(pairs: Iterable[tuple[Path, Path]] = ()) -> None:
    costs = " | ".join(f"Cost for `{name}`" for name in MODELS)
    print(f"| Log | NE of `best` | At `{RELEASE}` | {costs} |\n|---|--:|--:|--:|--:|--:|")
    found = [_compare(now, then) for now, then in pairs or _default_projects()]
    print(f"| Mean | | | {' | '.join(f'{cost:.2%}' for cost in np.mean(found, axis=0))} |")


def _default_projects() -> Iterator[tuple[Path, Path]]:
    with released() as release:
        for name in filter(is_present, accuracy.LOGS):
            settings = {"dataset": name}
            with project(settings) as now, project(settings, root=release) as then:
                repro(now, "evaluate")
                repro(then, "evaluate")
                yield now, then


def _compare(now: Path, then: Path) -> list[float]:
    """Print one log's row, and return how much higher each model's NE is now."""
    bootstrap = accuracy.bootstrap_of(accuracy.load(now), now)
    ours, theirs = (pd.read_parquet(folder / paths.PREDICTIONS) for folder in (now, then))
    assert ours["label"].equals(theirs["label"])
    ne = {m: [bootstrap.ne(rows[m].to_numpy()) for rows in (ours, theirs)] for m in MODELS}
    costs = [interval(new / old - 1) for new, old in ne.values()]
    cells = [accuracy.params_of(now)["dataset"], *(f"{draws.estimate:.4f}" for draws in ne["best"])]
    cells += [f"{cost:.3%} ({100 * low:.3f} to {100 * high:.3f})" for cost, low, high in costs]
    print(f"| {' | '.join(cells)} |", flush=True)
    return [cost.estimate for cost in costs]


if __name__ == "__main__":
    folders = list(map(Path, sys.argv[1:]))
    main(list(zip(folders[::2], folders[1::2], strict=True)))
