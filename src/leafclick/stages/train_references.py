"""The models that most studies compare their variants with, fitted once for all of them."""

from functools import partial

from leafclick.cluster.connection import open_pool
from leafclick.config import Config
from leafclick.model.predictor import Predictor
from leafclick.stages import paths
from leafclick.stages.fitting import load_fit, save_predictors
from leafclick.studies.config import StudyParams
from leafclick.studies.trial import Trial, reference_trials
from leafclick.training.data import TrainingData


def main(settings: Config) -> None:
    params = settings.parse(StudyParams)
    data = TrainingData.load(paths.FEATURES).thinned(params.study.max_rows)
    trials = reference_trials(params, load_fit(paths.TREES, data.features).choices)
    with open_pool(params.compute, paths.FEATURES.resolve()) as pool:
        fitted = pool.map(partial(_predictors, data), trials, "references")
    models = {
        f"{name}_{number}": predictor
        for number, predictors in enumerate(fitted)
        for name, predictor in predictors.items()
    }
    save_predictors(models, paths.REFERENCES)


def _predictors(data: TrainingData, trial: Trial) -> dict[str, Predictor]:
    return {name: fit.predictor for name, fit in trial.fit(data).items()}
