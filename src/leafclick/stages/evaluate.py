"""Every model on the test rows, with paired intervals: overall, by segment, by day and by fold."""

import logging
from collections.abc import Mapping
from contextlib import chdir
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.evaluation.comparison import Metrics, compare, compare_on_other_days, summarize
from leafclick.evaluation.folds import pool_models
from leafclick.evaluation.held_out import HeldOut
from leafclick.evaluation.reliability import reliability
from leafclick.evaluation.segments import segment_table
from leafclick.features.persistence import load_featurizer
from leafclick.features.refresh import ServingConfig
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import simulated_in
from leafclick.logs.datasets.sides.coverage import coverage
from leafclick.model.forms import load_predictor
from leafclick.model.predictor import Predictor
from leafclick.records import Run, write_runs
from leafclick.schema import Array, Frozen
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, with_nulls, write_json, write_table
from leafclick.training.choices import Tuning
from leafclick.training.data import TrainingData
from leafclick.training.featurize import FeatureConfig
from leafclick.training.popularity import Popularity, popularity
from leafclick.training.replays import keyed_rows, served

log = logging.getLogger(__name__)


class Params(Frozen, frozen=True):
    seed: int
    evaluation: EvaluationConfig
    features: FeatureConfig
    serving: ServingConfig
    contenders: tuple[str, ...]


class Fold(NamedTuple):
    data: TrainingData
    test: HeldOut
    bootstrap: Bootstrap
    predictions: dict[str, Array]
    draws: dict[str, Metrics]
    periods: dict[str, list[str]]
    popularity: Popularity | None


def main(settings: Config) -> None:
    params, folds = settings.parse(Params), []
    for folder in paths.earlier_folds(params.evaluation.folds):
        with chdir(folder):
            folds.append(_measure(params, contenders=()))
    folds.append(last := _measure(params, params.contenders))
    best = load_predictor(paths.PREDICTORS["best"], last.data.features)
    results = _results(last) | _never_refreshed(last, best) | _pooled(folds) | _side_tables(last)
    segments = segment_table(last.bootstrap, last.predictions, last.test.segments())
    write_json(paths.METRICS, with_nulls(results))
    write_table(paths.SEGMENTS, segments)
    write_json(paths.EVALUATION, _setup(params, folds, segments))
    _write_predictions(last.test, last.predictions)
    _write_reliability(last.bootstrap, last.predictions)
    models = results["models"]
    write_runs(paths.RECORDS / "evaluate.json", _runs(models, last.popularity))
    for name, metrics in models.items():
        log.info("%-10s NE %.4f, calibration %.3f", name, metrics["ne"], metrics["calibration"])


def _measure(params: Params, contenders: tuple[str, ...]) -> Fold:
    data = TrainingData.load(paths.FEATURES)
    test = HeldOut(paths.LOG, data.schema, data.split)
    predictions = {
        name: load_predictor(folder, data.features).probabilities(data.test.matrix)
        for name, folder in paths.PREDICTORS.items()
    }
    predictions["constant"] = np.full(len(data.test), data.background_ctr)
    popular = None
    if data.schema.item and "popularity" not in params.contenders:  # a contender keeps its name
        popular = popularity(data, paths.LOG, params.serving.refresh)
        predictions["popularity"] = popular.p
    if test.baseline is not None:
        predictions["baseline"] = test.baseline
    predictions |= {name: np.load(paths.CONTENDERS / f"{name}.npy") for name in contenders}
    bootstrap = data.bootstrap(params.evaluation, params.seed)
    draws: dict[str, Metrics] = {name: bootstrap.metrics(p) for name, p in predictions.items()}
    return Fold(data, test, bootstrap, predictions, draws, test.periods(), popular)


def _runs(models: Mapping[str, dict[str, float]], popular: Popularity | None) -> list[Run]:
    runs = [
        Run(name=name, metrics={key: value for key, value in metrics.items() if np.isfinite(value)})
        for name, metrics in models.items()
    ]
    if popular:  # records of one name are parts of one run
        validation = {"validation_log_loss": popular.validation_loss}
        runs.append(Run(name="popularity", params={"chosen": popular.chosen}, metrics=validation))
    return runs


def _compare(draws: Mapping[str, Metrics]) -> dict[str, Any]:
    others = [(name, "best") for name in draws if name not in paths.PREDICTORS]
    found = compare(draws, [*combinations(paths.PREDICTORS, 2), *others])
    return found | {"other_days": compare_on_other_days(draws, "best")}


def _results(fold: Fold) -> dict[str, Any]:
    bootstrap = fold.bootstrap
    results = {
        "background_ctr": bootstrap.background_ctr,
        "resampled": bootstrap.unit,
        "days_compared": bootstrap.days,
        **_compare(fold.draws),
    }
    if paths.TRUTH.exists():
        truth = pq.read_table(paths.TRUTH, columns=["p_click"])["p_click"][fold.data.split.test]
        results["simulated_truth"] = summarize({"ne": bootstrap.ne(truth.to_numpy())})
    return results


def _never_refreshed(fold: Fold, best: Predictor) -> dict[str, Any]:
    """`best` with the history that it had at the start of the test rows."""
    featurizer = load_featurizer(paths.TEST_START)
    rows = keyed_rows(featurizer, paths.scored_log(), fold.data.test.positions)
    p = served(best, featurizer, rows, "never")
    ne = fold.bootstrap.ne(p)
    found = {"ne": ne, "calibration": fold.bootstrap.calibration(p)}
    return {"never_refreshed": summarize(found | {"cost": ne / fold.draws["best"]["ne"] - 1})}


def _side_tables(fold: Fold) -> dict[str, Any]:
    dataset = Dataset(**read_json(paths.DATA_FINGERPRINT)["dataset"])
    found = coverage(simulated_in(dataset, paths.INGESTED), paths.LOG, fold.data.split.test)
    return {"side_tables": {name: one.model_dump() for name, one in found.items()}} if found else {}


def _pooled(folds: list[Fold]) -> dict[str, Any]:
    if len(folds) == 1:
        return {}
    pooled = pool_models([f.draws for f in folds], [f.bootstrap.rows.estimate for f in folds])
    each = {str(number): _compare(fold.draws) for number, fold in enumerate(folds, 1)}
    return {"folds": each, "pooled": _compare(pooled)}


def _setup(params: Params, folds: list[Fold], segments: pd.DataFrame) -> dict[str, Any]:
    """What the report needs beside the metrics."""
    tuning = Tuning(**read_json(paths.TUNING))
    return {
        "refresh": params.serving.refresh,
        "recipe": tuning.recipe,
        "members": [name for name, share in tuning.shares.items() if share],
        "refitted_to_ship": params.features.counters is None,
        "popularity": popular.chosen if (popular := folds[-1].popularity) else None,
        "periods": folds[-1].periods,
        "folds": [fold.periods.get("test") for fold in folds],
        "folds_wanted": params.evaluation.folds,
        "segments": segments.astype(object).where(segments.notna(), None).to_dict("list"),
    }


def _write_predictions(test: HeldOut, predictions: dict[str, Array]) -> None:
    columns = {"label": test.labels, **predictions}
    if test.weights is not None:
        columns["weight"] = test.weights
    time = read_json(paths.DATA_FINGERPRINT)["dataset"]["time"]
    for name, values in test.keys(time and time["column"]).items():
        columns[f"log.{name}" if name in columns else name] = values
    with atomic(paths.PREDICTIONS) as draft:
        pq.write_table(pa.table(columns), draft)


def _write_reliability(bootstrap: Bootstrap, predictions: dict[str, Array]) -> None:
    weights = None if (bootstrap.weights == 1).all() else bootstrap.weights
    with atomic(paths.PLOTS) as folder:
        for name, p in predictions.items():
            bins = reliability(bootstrap.labels, p, weights=weights)
            write_table(folder / f"reliability_{name}.csv", pd.DataFrame(bins))
