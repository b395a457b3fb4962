"""The paper's hybrid, and plain LR under each normalization. The best of those is `lr`."""

import numpy as np

from leafclick.compute import parallel_map
from leafclick.config import Config
from leafclick.features.scaling import Scaler
from leafclick.linear.batch import EXACT
from leafclick.linear.tuning import LinearConfig
from leafclick.model.layer import fit_hybrid, fit_plain
from leafclick.model.predictor import read_forest
from leafclick.stages import paths
from leafclick.stages.fitting import open_task, save_fits
from leafclick.storage import read_json


def main(settings: Config) -> None:
    penalties, variants = settings.section("linear", LinearConfig), settings["normalizations"]
    scalers = [Scaler(**read_json(paths.SCALERS / f"{variant}.json")) for variant in variants]
    forest, leaves = read_forest(paths.TREES), np.load(paths.LEAVES, mmap_mode="r")
    with open_task(settings) as task:
        fits = parallel_map(lambda s: fit_plain(task, s, penalties, EXACT), scalers, "plain LR")
        hybrid = fit_hybrid(task, forest, penalties, leaves, EXACT)
    each = {f"lr_{variant}": fit for variant, fit in zip(variants, fits, strict=True)}
    models = {"lr": min(fits, key=lambda fit: fit.loss), "hybrid": hybrid, **each}
    save_fits(models, paths.LINEAR, paths.RECORDS / "train_lr.json")
