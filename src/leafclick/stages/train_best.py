"""Every recipe beyond the paper's. The best on validation rows is the model to ship."""

import numpy as np

from leafclick.config import Config
from leafclick.linear.design import Block
from leafclick.linear.tuning import Penalties
from leafclick.model.layer import as_fitted
from leafclick.model.prepared import Prepared
from leafclick.model.recipes import choose_best, fit_recipes
from leafclick.model.scorer import Scorer, read_forest
from leafclick.records import write_runs
from leafclick.sampling import Sampling
from leafclick.stages import paths
from leafclick.stages.train_lr import record, save


def main(settings: Config) -> None:
    data = Prepared.load(paths.FEATURES)
    task = data.task(settings.section("sampling", Sampling), settings["seed"])
    baselines = {
        name: as_fitted(task, Scorer.load(paths.SCORERS[name], data.features))
        for name in ("lr", "trees", "hybrid")
    }
    leaves = Block(np.load(paths.LEAVES, mmap_mode="r"), read_forest(paths.TREES).widths)
    fits = fit_recipes(task, baselines, leaves, settings.section("linear", Penalties))
    best = choose_best(fits)
    models = {f"recipe_{name}": fit for name, fit in fits.items()} | {"best": best}
    save(models, paths.RECIPES)
    write_runs(paths.RECORDS / "train_best.json", map(record, models.items()))
