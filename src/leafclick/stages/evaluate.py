"""Every model on the test rows, with paired intervals: overall, by segment and by day."""

import logging
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.evaluation.comparison import compare, summarize
from leafclick.evaluation.held_out import HeldOut
from leafclick.evaluation.reliability import reliability
from leafclick.evaluation.segments import segment_table
from leafclick.model.predictor import Predictor
from leafclick.records import Run, write_runs
from leafclick.schema import Array, Frozen
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, write_json, write_table
from leafclick.training.data import TrainingData

log = logging.getLogger(__name__)


class Params(Frozen, frozen=True):
    seed: int
    evaluation: EvaluationConfig
    contenders: tuple[str, ...]


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    test = HeldOut(paths.LOG, data.schema, data.split)
    users = data.test.users
    assert users is not None
    bootstrap = test.bootstrap(users, data.background_ctr, params.evaluation, params.seed)
    predictions = _predictions(params, data, test)
    results = _results(bootstrap, predictions, test)
    write_json(paths.METRICS, results)
    write_json(paths.PERIODS, test.periods())
    write_table(paths.SEGMENTS, segment_table(bootstrap, predictions, test.segments()))
    _write_predictions(test, predictions)
    _write_reliability(bootstrap, predictions)
    models = results["models"]
    write_runs(paths.RECORDS / "evaluate.json", (Run(name=n, metrics=m) for n, m in models.items()))
    for name, metrics in models.items():
        log.info("%-8s NE %.4f, calibration %.3f", name, metrics["ne"], metrics["calibration"])


def _predictions(params: Params, data: TrainingData, test: HeldOut) -> dict[str, Array]:
    own = {
        name: Predictor.load(folder, data.features).probabilities(data.test.matrix)
        for name, folder in paths.PREDICTORS.items()
    }
    own["constant"] = np.full(len(own["best"]), data.background_ctr)
    if test.baseline is not None:
        own["baseline"] = test.baseline
    return own | {name: np.load(paths.CONTENDERS / f"{name}.npy") for name in params.contenders}


def _results(bootstrap: Bootstrap, predictions: dict[str, Array], test: HeldOut) -> dict[str, Any]:
    others = [(name, "best") for name in predictions if name not in paths.PREDICTORS]
    draws = {name: bootstrap.metrics(p) for name, p in predictions.items()}
    results = {
        "background_ctr": bootstrap.background_ctr,
        "resampled": bootstrap.unit,
        "days_compared": bootstrap.days,
        **compare(draws, [*combinations(paths.PREDICTORS, 2), *others]),
    }
    if paths.TRUTH.exists():
        truth = pq.read_table(paths.TRUTH, columns=["p_click"])["p_click"][test.split.test]
        results["simulated_truth"] = summarize({"ne": bootstrap.ne(truth.to_numpy())})
    return results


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
