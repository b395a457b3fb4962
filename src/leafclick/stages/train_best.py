"""The recipes of `best.recipes`. Validation rows choose the one to ship."""

from leafclick.config import Config
from leafclick.stages import paths
from leafclick.stages.fitting import (
    TrainingParams,
    load_baselines,
    load_leaves,
    open_executor,
    save_fits,
)
from leafclick.training.data import TrainingData
from leafclick.training.recipes import Baselines, fit_recipes
from leafclick.training.selection import BestConfig, choose_best


class Params(TrainingParams, frozen=True):
    best: BestConfig


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    best = params.best
    base = Baselines(params, load_baselines(data.features), best.trees, load_leaves())
    train, validation = data.train.sampled(params.sampling, params.seed), data.validation
    with open_executor(params.compute) as executor:
        fits = fit_recipes(best.recipes, base, train, validation, best.cross_validate, executor)
    models = {f"recipe_{name}": fit for name, fit in fits.items() if name not in base.models}
    models["best"] = choose_best(best, fits, validation)
    save_fits(models, paths.RECIPES, paths.RECORDS / "train_best.json")
