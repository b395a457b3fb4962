"""The paper's hybrid, and plain LR under each normalization. The best of those is `lr`."""

from pathlib import Path

import numpy as np

from leafclick.compute import side_by_side
from leafclick.config import Config
from leafclick.features.scaling import Scaler
from leafclick.linear.batch import EXACT
from leafclick.linear.design import Block
from leafclick.linear.tuning import Penalties
from leafclick.model.layer import Fitted, fit_hybrid, fit_plain
from leafclick.model.prepared import Prepared
from leafclick.model.scorer import read_forest
from leafclick.records import Run, curve, write_runs
from leafclick.sampling import Sampling
from leafclick.stages import paths
from leafclick.storage import atomic, read_json


def main(settings: Config) -> None:
    data, penalties = Prepared.load(paths.FEATURES), settings.section("linear", Penalties)
    task = data.task(settings.section("sampling", Sampling), settings["seed"])
    forest = read_forest(paths.TREES)
    leaves = Block(np.load(paths.LEAVES, mmap_mode="r"), forest.widths)

    def plain(variant: str) -> Fitted:
        scaler = Scaler(**read_json(paths.SCALERS / f"{variant}.json"))
        return fit_plain(task, scaler, penalties, EXACT)

    variants = settings["normalizations"]
    fits = side_by_side(plain, variants, "plain LR")
    models = {
        "lr": min(fits, key=lambda fit: fit.loss),
        "hybrid": fit_hybrid(task, forest, penalties, leaves, EXACT),
        **{f"lr_{variant}": fit for variant, fit in zip(variants, fits, strict=True)},
    }
    save(models, paths.LINEAR)
    write_runs(paths.RECORDS / "train_lr.json", map(record, models.items()))


def save(models: dict[str, Fitted], target: Path) -> None:
    with atomic(target) as folder:
        for name, fit in models.items():
            fit.scorer.save(folder / name)


def record(model: tuple[str, Fitted]) -> Run:
    name, fit = model
    return Run(
        name=name,
        params={"chosen": fit.scorer.recipe},
        metrics={"validation_log_loss": fit.loss},
        curves={"objective_by_pass": curve(fit.curve)} if fit.curve else {},
    )
