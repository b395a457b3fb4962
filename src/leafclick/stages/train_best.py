"""Every recipe beyond the paper's. The best on validation rows is the model to ship."""

import numpy as np

from leafclick.config import Config
from leafclick.linear.tuning import LinearConfig
from leafclick.model.layer import as_fitted
from leafclick.model.predictor import Predictor
from leafclick.model.recipes import choose_best, fit_recipes
from leafclick.stages import paths
from leafclick.stages.fitting import open_task, save_fits


def main(settings: Config) -> None:
    leaves = np.load(paths.LEAVES, mmap_mode="r")
    folders = {name: paths.PREDICTORS[name] for name in ("trees", "lr", "hybrid")}
    folders |= {folder.name: folder for folder in sorted(paths.TREES.glob("candidate_*"))}
    with open_task(settings) as task:
        baselines = {
            n: as_fitted(task, Predictor.load(f, task.features)) for n, f in folders.items()
        }
        fits = fit_recipes(task, baselines, leaves, settings.section("linear", LinearConfig))
    models = {f"recipe_{name}": fit for name, fit in fits.items()} | {"best": choose_best(fits)}
    save_fits(models, paths.RECIPES, paths.RECORDS / "train_best.json")
