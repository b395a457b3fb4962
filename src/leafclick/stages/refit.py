"""The four models that the report measures, refitted on the training and validation rows."""

from leafclick.config import Config
from leafclick.stages import paths
from leafclick.stages.fitting import (
    TrainingParams,
    load_tuned,
    load_tuning,
    open_executor,
    save_predictors,
)
from leafclick.training.data import TrainingData
from leafclick.training.refit import refit


class Params(TrainingParams, frozen=True):
    refit: bool


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    names = list(paths.PREDICTORS)
    if params.refit:
        with open_executor(params.compute) as executor:
            models = refit(names, load_tuning(), data.before_test, params, executor)
    else:
        tuned = load_tuned(data.features)
        models = {name: tuned[name].predictor for name in names}
    save_predictors(models, paths.MEASURED)
