"""Every model on the test rows, with paired intervals for each difference."""

import logging
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.evaluation.bootstrap import Draws, EvaluationConfig, gain, interval
from leafclick.evaluation.reliability import reliability
from leafclick.model.predictor import Predictor
from leafclick.model.prepared import Prepared
from leafclick.records import Run, write_runs
from leafclick.schema import Array
from leafclick.stages import paths
from leafclick.storage import atomic, write_json, write_table

log = logging.getLogger(__name__)


def main(settings: Config) -> None:
    data = Prepared.load(paths.FEATURES)
    bootstrap = data.bootstrap(
        settings.section("evaluation", EvaluationConfig).resamples, settings["seed"]
    )
    predictions = {
        name: Predictor.load(folder, data.features).probabilities(data.test_matrix)
        for name, folder in paths.PREDICTORS.items()
    }
    draws = {name: bootstrap.metrics(p) for name, p in predictions.items()}
    models = {name: _flat(metrics) for name, metrics in draws.items()}
    results = {
        "background_ctr": data.background_ctr,
        "resampled": bootstrap.unit,
        "models": models,
        "differences": {
            f"{later}_vs_{earlier}": _difference(draws[later], draws[earlier])
            for earlier, later in combinations(draws, 2)
        },
    }
    if paths.TRUTH.exists():
        truth = pq.read_table(paths.TRUTH, columns=["p_click"])["p_click"][data.split.test]
        results["simulated_truth"] = _flat({"ne": bootstrap.ne(truth.to_numpy())})
    write_json(paths.METRICS, results)
    _write_predictions(bootstrap.labels, predictions)
    write_runs(paths.RECORDS / "evaluate.json", (Run(name=n, metrics=m) for n, m in models.items()))
    for name, metrics in models.items():
        log.info("%-6s NE %.4f, calibration %.3f", name, metrics["ne"], metrics["calibration"])


def _difference(model: dict[str, Draws], other: dict[str, Draws]) -> dict[str, float]:
    with np.errstate(invalid="ignore"):  # a resample with no clicks has infinite calibration
        differences = {metric: model[metric] - other[metric] for metric in model}
    return _flat({"gain": gain(model["ne"], other["ne"]), **differences})


def _flat(metrics: dict[str, Draws]) -> dict[str, float]:
    return {
        name + suffix: round(value, 12)
        for name, draws in metrics.items()
        for suffix, value in zip(("", "_low", "_high"), interval(draws), strict=True)
    }


def _write_predictions(labels: Array, predictions: dict[str, Array]) -> None:
    with atomic(paths.PREDICTIONS) as draft:
        pq.write_table(pa.table({"label": labels, **predictions}), draft)
    with atomic(paths.PLOTS) as folder:
        for name, p in predictions.items():
            write_table(folder / f"reliability_{name}.csv", pd.DataFrame(reliability(labels, p)))
