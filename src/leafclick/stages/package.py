"""The saved models: the `best` that the report measures, and `best` and `hybrid` to ship.

A long log's history takes as much memory as a fit, so only one of either is held at a time.
"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from leafclick.config import Config
from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer
from leafclick.features.profile import ROWS, Profile
from leafclick.features.scorers import load_scorers
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import simulated_in
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.model.model import Model
from leafclick.model.predictor import Predictor
from leafclick.model.rules import rules
from leafclick.model.updates.recent import RecentRows
from leafclick.schema import Array, InputError
from leafclick.stages import paths
from leafclick.stages.explaining import columns_of, typical_effects, with_typical_row
from leafclick.stages.fitting import TrainingParams, load_predictors, load_tuning, open_executor
from leafclick.storage import partial_folder, read_json, write_json
from leafclick.training.choices import Tuning
from leafclick.training.data import TrainingData
from leafclick.training.featurize import FeatureConfig, with_all_categories
from leafclick.training.refit import refit
from leafclick.training.rows import Rows
from leafclick.training.scores import with_scores
from leafclick.training.selection import excess_loss

SHIPPED = {"best": paths.MODEL, "hybrid": paths.HYBRID}
TOLERATED_EXCESS = 0.01  # of the measured model's loss


class Params(TrainingParams, frozen=True):
    features: FeatureConfig
    refit: bool


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    dataset = Dataset(**read_json(paths.DATA_FINGERPRINT)["dataset"])
    side_tables, tuning = load_side_tables(simulated_in(dataset, paths.INGESTED)), load_tuning()
    measured = load_predictors(paths.MEASURED, data.features)
    fitted_on = data.fitted_on(params.refit)
    featurizer = load_featurizer(paths.TEST_START)
    profile = profile_of(featurizer, fitted_on, data.background_ctr)
    best = _finished(measured["best"], fitted_on, tuning.summary("best"))
    dataset = with_scorers(dataset, paths.TEST_START)
    backtest = Model(dataset, side_tables, featurizer, best, profile)
    _save_backtest(with_recent_rows(backtest), data.test)
    del backtest, featurizer
    if params.features.counters:  # a project of format 1, which ships the model that it measures
        featurizer = load_featurizer(paths.FEATURIZERS / params.features.counters)
        shipped = {
            name: _finished(measured[name], fitted_on, tuning.summary(name)) for name in SHIPPED
        }
    else:
        featurizer, shipped = refit_on_every_row(list(SHIPPED), data, params, tuning, best)
        dataset = with_scorers(dataset, paths.LOG_END)
        profile = profile_of(featurizer, data.rows, data.rows.click_rate)
    for name, folder in SHIPPED.items():
        model = Model(dataset, side_tables, featurizer, shipped[name], profile)
        with_recent_rows(model).save(folder)


def with_scorers(dataset: Dataset, snapshot: Path) -> Dataset:
    return dataset.with_scorers(load_scorers(dataset.meaning, snapshot))


def with_recent_rows(model: Model) -> Model:
    """With the log's last rows, among which an update can then place a late one. They get this
    model's scores, as they would if they were sent again."""
    scored = partial(with_scores, dataset=model.dataset, folder=paths.INGESTED)
    recent = RecentRows.of_log(paths.LOG, model.featurizer.history, model.joined_features, scored)
    return replace(model, recent=recent)


def _save_backtest(model: Model, test: Rows) -> None:
    model.save(paths.BACKTEST)
    write_json(paths.INFLUENCES, columns_of(model, test))
    found = rules(model.predictor, model.featurizer, top=10) if model.predictor.has_leaves else []
    write_json(paths.RULES, [asdict(rule) for rule in found])


def profile_of(featurizer: Featurizer, rows: Rows, click_rate: float) -> Profile:
    """Of a model that has learnt from these rows, which are the log's first."""
    last_rows = slice(max(len(rows) - ROWS, 0), len(rows))
    latest = pa.concat_tables(read_log(paths.scored_log(), last_rows))
    effects = typical_effects(featurizer, rows, featurizer.keyed(latest))
    return Profile.of(latest, featurizer.schema, click_rate).model_copy(update={"effects": effects})


def refit_on_every_row(
    names: list[str],
    data: TrainingData,
    params: Params,
    tuning: Tuning,
    measured: Predictor | None = None,
) -> tuple[Featurizer, dict[str, Predictor]]:
    """These models, and their featurizer. `best` is checked against the `measured` one."""
    with partial_folder(paths.ARTIFACTS) as folder:
        recoded = folder / "matrix.npy"
        rows, vocabularies = with_all_categories(
            paths.LOG, data.rows, load_featurizer(paths.LOG_END), params.features, recoded
        )
        with open_executor(params.compute, folder) as executor:
            models = refit(names, tuning, rows, params, executor)
        if measured:
            recent = rows[data.split.test]
            _refuse_if_worse(models["best"].log_odds(recent.matrix), measured, data.test)
        shipped = {name: _finished(models[name], rows, tuning.summary(name)) for name in names}
    return replace(load_featurizer(paths.LOG_END), vocabularies=vocabularies), shipped


def _refuse_if_worse(shipped: Array, measured: Predictor, recent: Rows) -> None:
    """The report cannot vouch for the refit. It has learnt from the test rows, so it should beat
    the measured model there; if it clearly does not, it has lost something that the other has."""
    excess = excess_loss(shipped, measured.log_odds(recent.matrix), recent)
    if excess.share > max(TOLERATED_EXCESS, 3 * excess.standard_error):
        raise InputError(
            f"The model was not saved: refitted on every row, its loss on the last {len(recent):,} "
            f"rows is {excess.share:.1%} higher than that of the model which the report measures. "
            "A small sample can do that, so raise sampling.uniform_rate and "
            "sampling.negative_rate, or try another seed."
        )


def _finished(predictor: Predictor, rows: Rows, chosen: dict[str, Any]) -> Predictor:
    """With what `explain` and a reader of its files need."""
    if not predictor.has_leaves:
        return predictor
    described = replace(predictor.on_leaves("describe"), provenance=chosen)
    return with_typical_row(described, rows)
