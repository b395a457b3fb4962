"""One fit spread over Dask's workers, each of which reads its own part of the training rows.

The trees come from `lightgbm.dask`. For a linear layer, each worker encodes its rows' leaves once,
and then answers every step of the optimizer with their loss and gradient.
"""

import operator
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from leafclick.cluster.connection import Cluster
from leafclick.linear.batch import LogLoss, Moments
from leafclick.model.inputs import Inputs
from leafclick.model.layer import Losses, losses
from leafclick.model.prepared import Prepared
from leafclick.model.task import Task
from leafclick.schema import Array
from leafclick.trees.boosting import BoostedForest, BoostingConfig, Columns, Examples

STRIPE = 1024  # rows are dealt out in stripes, so that every part spans the whole period
STOPPING_ROWS = 2_000_000  # validation rows, evenly spaced, that early stopping looks at


@dataclass(frozen=True)
class Partitions:
    cluster: Cluster
    features: Path
    growing: threading.Lock = field(default_factory=threading.Lock)  # a forest takes every worker

    def grow(self, task: Task, columns: Columns, settings: BoostingConfig) -> BoostedForest:
        import lightgbm as lgb

        visible, held_out = columns.visible(settings), np.r_[task.validation]
        held_out = held_out[:: len(held_out) // STOPPING_ROWS + 1]
        callbacks: list[Any] = [_Validate(self.features, held_out, visible, task.negative_rate)]
        if settings.patience:
            callbacks.append(lgb.early_stopping(settings.patience, verbose=False))
        params = settings.lightgbm(task.seed)
        del params["num_threads"]  # each worker uses its own
        with self.growing, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs")  # its own default
            model = lgb.DaskLGBMClassifier(n_estimators=settings.max_trees, **params)
            model.fit(*self._arrays(task, visible), callbacks=callbacks, **columns.lightgbm())
        curve = [float(loss) for loss in model.evals_result_["validation"]["binary_logloss"]]
        return BoostedForest.of(model.booster_, settings, curve)

    def losses(self, task: Task, inputs: Inputs) -> Losses:
        threads = self.cluster.client.nthreads()
        homes = [worker for worker, count in threads.items() for _ in range(count)]
        parts = [
            self.cluster.submit(_losses, self.features, rows, inputs, **_prefer(worker))
            for rows, worker in zip(_deal(task.train, len(homes)), homes, strict=False)
        ]
        return lambda groups: SummedLoss(self.cluster, parts, groups)

    def _arrays(self, task: Task, visible: Array) -> tuple[Any, Any]:
        import dask.array as da

        workers = list(self.cluster.client.nthreads())
        dealt, x, y = _deal(task.train, len(workers)), [], []
        for rows, worker in zip(dealt, workers, strict=False):
            part = self.cluster.submit(_gather, self.features, rows, visible, **_prefer(worker))
            x.append(da.from_delayed(part, (len(rows), len(visible)), task.matrix.dtype))
            y.append(da.from_array(task.labels[rows], chunks=-1))
        return da.concatenate(x), da.concatenate(y)


class SummedLoss:
    """The loss of all the training rows, as the sum of each part's."""

    def __init__(self, cluster: Cluster, parts: Sequence[Any], groups: Sequence[str]) -> None:
        self.cluster = cluster
        self.parts = [cluster.submit(operator.call, part, groups) for part in parts]
        layout = operator.attrgetter("widths", "numeric")
        self.widths, self.numeric = cluster.submit(layout, self.parts[0]).result()

    def moments(self) -> Moments:
        return Moments(*self._sum(LogLoss.moments))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        loss, gradient = self._sum(LogLoss.__call__, weights)
        return loss, gradient

    def _sum(self, method: Any, *arguments: Array) -> list[Any]:
        futures = [self.cluster.submit(method, part, *arguments) for part in self.parts]
        return [sum(terms) for terms in zip(*self.cluster.client.gather(futures), strict=True)]


@dataclass(frozen=True, eq=False)
class _Validate:
    """Gives every worker the same validation rows, so that all of them stop at the same round."""

    features: Path
    rows: Array
    visible: Array
    negative_rate: float
    before_iteration = True

    def __call__(self, env: Any) -> None:
        if env.iteration == 0:
            rows = _examples(self.features, self.rows)
            binned = rows.binned_as(env.model.train_set, self.visible, self.negative_rate)
            env.model.add_valid(binned, "validation")


def _deal(rows: Array, parts: int) -> list[Array]:
    owner = np.arange(len(rows)) // STRIPE % parts
    return [rows[owner == k] for k in range(owner.max() + 1)]


def _prefer(worker: str) -> dict[str, object]:
    return {"workers": [worker], "allow_other_workers": True}


def _examples(features: Path, rows: Array) -> Examples:
    data = Prepared.load(features)
    return Examples(data.matrix, data.labels, rows)


def _gather(features: Path, rows: Array, visible: Array) -> Array:
    return _examples(features, rows).gather(visible)


def _losses(features: Path, rows: Array, inputs: Inputs) -> Losses:
    data = Prepared.load(features)
    return losses(inputs.blocks(data.matrix, rows), data.labels[rows])
