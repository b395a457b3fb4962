"""What a stage wants tracked. A skipped stage runs no code, so it leaves a record instead."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field

from leafclick.schema import Frozen
from leafclick.storage import read_json, write_json


class Run(Frozen, frozen=True):
    """One model or variant. Records of the same name are parts of the same run."""

    name: str
    params: dict[str, Any] = Field(default_factory=dict)
    metrics: dict[str, float] = Field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = Field(default_factory=dict)
    tags: dict[str, str] = Field(default_factory=dict)


def curve(values: Iterable[float], points: int = 100) -> list[tuple[int, float]]:
    """Number the values from one, and keep about that many of them, the last included."""
    steps = [(step, round(float(value), 8)) for step, value in enumerate(values, 1)]
    return steps[::-1][:: len(steps) // points + 1][::-1]


def write_runs(path: Path, runs: Iterable[Run]) -> None:
    write_json(path, [run.model_dump() for run in runs])


def read_runs(paths: Iterable[Path]) -> list[Run]:
    merged: dict[str, Run] = {}
    for part in (Run(**values) for path in paths for values in read_json(path)):
        run = merged.get(part.name, part)
        merged[part.name] = Run(
            name=part.name,
            params=run.params | part.params,
            metrics=run.metrics | part.metrics,
            curves=run.curves | part.curves,
            tags=run.tags | part.tags,
        )
    return list(merged.values())
