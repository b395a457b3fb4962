"""What the training stages share: their task, and how they keep what they fitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from leafclick.cluster.connection import connect
from leafclick.cluster.partitions import Partitions
from leafclick.compute import ComputeConfig
from leafclick.config import Config
from leafclick.model.layer import Fitted
from leafclick.model.prepared import Prepared
from leafclick.model.task import Task
from leafclick.records import Run, curve, write_runs
from leafclick.sampling import SamplingConfig
from leafclick.stages import paths
from leafclick.storage import atomic


@contextmanager
def open_task(settings: Config) -> Iterator[Task]:
    limits, folder = settings.section("compute", ComputeConfig), paths.FEATURES.resolve()
    task = Prepared.load(folder).task(
        settings.section("sampling", SamplingConfig), settings["seed"]
    )
    if not limits.distributed_fit:
        yield task
        return
    with connect(limits, folder) as cluster:
        yield replace(task, workers=Partitions(cluster, folder))


def save_fits(fits: dict[str, Fitted], target: Path, record: Path) -> None:
    with atomic(target) as folder:
        for name, fit in fits.items():
            fit.predictor.save(folder / name)
    write_runs(record, (_run(name, fit) for name, fit in fits.items()))


def _run(name: str, fit: Fitted) -> Run:
    return Run(
        name=name,
        params={"chosen": fit.predictor.recipe},
        metrics={"validation_log_loss": fit.loss},
        curves={"objective_by_pass": curve(fit.curve)} if fit.curve else {},
    )
