"""The recipes of `best.recipes`. Validation rows choose the one to ship."""

from typing import Any

from leafclick.config import Config
from leafclick.records import write_runs
from leafclick.stages import paths
from leafclick.stages.fitting import (
    TrainingParams,
    as_run,
    load_baselines,
    load_leaves,
    open_executor,
    save_fit,
)
from leafclick.storage import atomic, write_json
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.recipes import Baselines, fit_recipes
from leafclick.training.selection import BestConfig, choose_best, shares_of


class Params(TrainingParams, frozen=True):
    best: BestConfig


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    best = params.best
    base = Baselines.tuned(params, load_baselines(data.features), best.trees, load_leaves())
    train, validation = data.train.sampled(params.sampling, params.seed), data.validation
    with open_executor(params.compute) as executor:
        fits = fit_recipes(best.recipes, base, train, validation, best.cross_validate, executor)
    chosen, tuning = choose_best(best, fits, validation)
    recipes = {f"recipe_{name}": fit for name, fit in fits.items() if name not in base.fits}
    with atomic(paths.RECIPES) as folder:
        for name, fit in (recipes | {"best": chosen}).items():
            save_fit(fit, folder / name)
        write_json(folder / paths.TUNING.name, tuning.model_dump(mode="json"))
    runs = [as_run(name, fit, _summary(fit)) for name, fit in recipes.items()]
    runs.append(as_run("best", chosen, tuning.summary("best")))
    write_runs(paths.RECORDS / "train_best.json", runs)


def _summary(fit: Fit) -> dict[str, Any]:
    return {"shares": shares} if (shares := shares_of(fit)) else fit.choices.summary()
