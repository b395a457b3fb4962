"""What the training stages share: their rows and executor, and the models that they pass on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leafclick.cluster.connection import connect
from leafclick.cluster.executors import ClusterExecutor, PartitionedExecutor
from leafclick.compute import ComputeConfig
from leafclick.features.feature import Feature
from leafclick.model.predictor import Predictor
from leafclick.records import Run, curve, write_runs
from leafclick.schema import Array
from leafclick.stages import paths
from leafclick.storage import atomic
from leafclick.training.learner import LOCAL, Executor, Fit
from leafclick.training.recipes import TrainingConfig


class TrainingParams(TrainingConfig, frozen=True):
    compute: ComputeConfig


@contextmanager
def open_executor(config: ComputeConfig, features: Path = paths.FEATURES) -> Iterator[Executor]:
    if not config.distributed_fit:
        yield LOCAL
        return
    with connect(config, features.resolve()) as cluster:
        yield PartitionedExecutor(cluster, features.resolve() / "matrix.npy")


@contextmanager
def open_study_executor(config: ComputeConfig) -> Iterator[Executor]:
    if not config.scheduler:
        yield LOCAL
        return
    with connect(config, paths.FEATURES.resolve()) as cluster:
        yield ClusterExecutor(cluster)


def load_leaves() -> Array | None:
    leaves = np.load(paths.LEAVES, mmap_mode="r")
    return leaves if len(leaves) else None


def load_baselines(features: Sequence[Feature]) -> dict[str, Predictor]:
    """`trees`, the forests that lost to it, `lr` and `hybrid`, as tuned on the training rows."""
    folders = {"trees": paths.TREES, **_subfolders(paths.TREES), **_subfolders(paths.LINEAR)}
    return {
        name: Predictor.load(folder, features)
        for name, folder in folders.items()
        if folder.exists()
    }


def load_tuned(features: Sequence[Feature]) -> dict[str, Predictor]:
    """The baselines, the recipes and `best`, as tuned on the training rows."""
    return load_baselines(features) | load_predictors(paths.RECIPES, features)


def load_predictors(folder: Path, features: Sequence[Feature]) -> dict[str, Predictor]:
    return {name: Predictor.load(path, features) for name, path in _subfolders(folder).items()}


def _subfolders(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.glob("[!.]*")) if path.is_dir())
    return {path.name.removeprefix("recipe_"): path for path in found}


def save_predictors(predictors: Mapping[str, Predictor], target: Path) -> None:
    with atomic(target) as folder:
        for name, predictor in predictors.items():
            predictor.save(folder / name)


def save_fits(fits: Mapping[str, Fit], target: Path, record: Path) -> None:
    save_predictors({name: fit.predictor for name, fit in fits.items()}, target)
    write_runs(record, (_run(name, fit) for name, fit in fits.items()))


def _run(name: str, fit: Fit) -> Run:
    return Run(
        name=name,
        params={"chosen": fit.predictor.recipe},
        metrics={"validation_log_loss": fit.loss},
        curves={"objective_by_pass": curve(fit.curve)} if fit.curve else {},
    )
