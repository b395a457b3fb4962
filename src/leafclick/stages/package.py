"""The saved models: the `best` that the report measures, and `best` and `hybrid` to ship.

A long log's history takes as much memory as a fit, so only one of either is held at a time.
"""

from dataclasses import asdict, replace

import pyarrow as pa

from leafclick.config import Config
from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer
from leafclick.features.profile import ROWS, Profile
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.model.model import Model
from leafclick.model.predictor import Predictor
from leafclick.model.rules import rules, with_leaf_counts
from leafclick.stages import paths
from leafclick.stages.fitting import TrainingParams, load_predictors, load_tuned, open_executor
from leafclick.storage import partial_folder, read_json, write_json
from leafclick.training.data import TrainingData
from leafclick.training.featurize import FeatureConfig, with_all_categories
from leafclick.training.refit import refit
from leafclick.training.rows import Rows

SHIPPED = {"best": paths.MODEL, "hybrid": paths.HYBRID}


class Params(TrainingParams, frozen=True):
    features: FeatureConfig
    refit: bool


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    dataset = Dataset(**read_json(paths.DATA_FINGERPRINT)["dataset"])
    source, fitted_on = (dataset, load_side_tables(dataset)), data.fitted_on(params.refit)
    measured = load_predictors(paths.MEASURED, data.features)
    profile = _profile(data, len(fitted_on), data.background_ctr)
    best = _counted(measured["best"], fitted_on)
    _save_backtest(Model(*source, load_featurizer(paths.TEST_START), best, profile))
    if params.features.counters:
        featurizer = load_featurizer(paths.FEATURIZERS / params.features.counters)
        shipped = {name: _counted(measured[name], fitted_on) for name in SHIPPED}
    else:
        featurizer, shipped = _refit_on_every_row(data, params)
        profile = _profile(data, len(data.rows), data.rows.click_rate)
    for name, folder in SHIPPED.items():
        Model(*source, featurizer, shipped[name], profile).save(folder)


def _save_backtest(model: Model) -> None:
    model.save(paths.BACKTEST)
    found = rules(model.predictor, model.featurizer, top=10)
    write_json(paths.RULES, [asdict(rule) for rule in found])


def _profile(data: TrainingData, end: int, click_rate: float) -> Profile:
    latest = pa.concat_tables(read_log(paths.LOG, slice(max(end - ROWS, 0), end)))
    return Profile.of(latest, data.schema, click_rate)


def _refit_on_every_row(
    data: TrainingData, params: Params
) -> tuple[Featurizer, dict[str, Predictor]]:
    with partial_folder(paths.ARTIFACTS) as folder:
        recoded = folder / "matrix.npy"
        rows, vocabularies = with_all_categories(
            paths.LOG, data.rows, load_featurizer(paths.LOG_END), params.features, recoded
        )
        with open_executor(params.compute, folder) as executor:
            models = refit(list(SHIPPED), load_tuned(data.features), rows, params, executor)
        shipped = {name: _counted(model, rows) for name, model in models.items()}
    return replace(load_featurizer(paths.LOG_END), vocabularies=vocabularies), shipped


def _counted(predictor: Predictor, rows: Rows) -> Predictor:
    return with_leaf_counts(predictor, rows.matrix, rows.labels, rows.weights)
