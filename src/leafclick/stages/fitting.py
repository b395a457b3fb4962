"""What the training stages share: their executor, and the models that they pass on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leafclick.cluster.connection import connect
from leafclick.cluster.executors import PartitionedExecutor
from leafclick.compute import ComputeConfig
from leafclick.features.feature import Feature
from leafclick.model.forms import load_predictor
from leafclick.model.predictor import Predictor
from leafclick.records import Run, curve
from leafclick.schema import Array
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, write_json
from leafclick.training.choices import Choices, Tuning
from leafclick.training.learner import LOCAL, Executor, Fit
from leafclick.training.settings import TrainingConfig

CHOICES = "choices.json"


class TrainingParams(TrainingConfig, frozen=True):
    compute: ComputeConfig


@contextmanager
def open_executor(config: ComputeConfig, features: Path = paths.FEATURES) -> Iterator[Executor]:
    if not config.distributed_fit:
        yield LOCAL
        return
    with connect(config, features.resolve()) as cluster:
        yield PartitionedExecutor(cluster, features.resolve() / "matrix.npy")


def load_leaves() -> Array | None:
    leaves = np.load(paths.LEAVES, mmap_mode="r")
    return leaves if len(leaves) else None


def load_baselines(features: Sequence[Feature]) -> dict[str, Fit]:
    """`trees`, the forests that lost to it, `lr` and `hybrid`, as tuned on the training rows."""
    folders = {"trees": paths.TREES, **_subfolders(paths.TREES), **_subfolders(paths.LINEAR)}
    return {name: load_fit(path, features) for name, path in folders.items() if path.exists()}


def load_tuned(features: Sequence[Feature]) -> dict[str, Fit]:
    """The baselines, the recipes and `best`, as tuned on the training rows."""
    recipes = _subfolders(paths.RECIPES).items()
    return load_baselines(features) | {name: load_fit(path, features) for name, path in recipes}


def load_tuning() -> Tuning:
    return Tuning(**read_json(paths.TUNING))


def load_fit(folder: Path, features: Sequence[Feature]) -> Fit:
    return Fit(load_predictor(folder, features), Choices(**read_json(folder / CHOICES)))


def load_predictors(folder: Path, features: Sequence[Feature]) -> dict[str, Predictor]:
    return {name: load_predictor(path, features) for name, path in _subfolders(folder).items()}


def _subfolders(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.glob("[!.]*")) if path.is_dir())
    return {path.name.removeprefix("recipe_"): path for path in found}


def save_fit(fit: Fit, folder: Path) -> None:
    fit.predictor.simplified().save(folder)
    write_json(folder / CHOICES, fit.choices.model_dump(mode="json"))


def save_predictors(predictors: Mapping[str, Predictor], target: Path) -> None:
    with atomic(target) as folder:
        for name, predictor in predictors.items():
            predictor.save(folder / name)


def as_run(name: str, fit: Fit, chosen: Mapping[str, object]) -> Run:
    return Run(
        name=name,
        params={"chosen": chosen},
        metrics={"validation_log_loss": fit.loss},
        curves={"objective_by_pass": curve(fit.curve)} if fit.curve else {},
    )
