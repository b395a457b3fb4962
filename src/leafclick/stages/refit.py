"""The four models that the report measures, refitted on the training and validation rows."""

from leafclick.config import Config
from leafclick.stages import paths
from leafclick.stages.fitting import TrainingParams, load_tuned, open_executor, save_predictors
from leafclick.training.data import TrainingData
from leafclick.training.refit import refit


class Params(TrainingParams, frozen=True):
    refit: bool


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    models, names = load_tuned(data.features), list(paths.PREDICTORS)
    if params.refit:
        with open_executor(params.compute) as executor:
            models = refit(names, models, data.before_test, params, executor)
    save_predictors({name: models[name] for name in names}, paths.MEASURED)
