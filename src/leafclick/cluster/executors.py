"""Executors on Dask: whole jobs on the workers, or one fit spread over them.

In a spread fit each worker reads its own part of the training rows. The trees come from
`lightgbm.dask`. For a linear layer, each worker encodes its rows' leaves once, and then answers
every step of the optimizer with their loss and gradient.
"""

import operator
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from leafclick.cluster.connection import Cluster
from leafclick.compute import Item, Result
from leafclick.linear.batch import LogLoss
from leafclick.linear.coordinates import Moments
from leafclick.model.inputs import Inputs
from leafclick.schema import Array
from leafclick.training.learner import LOCAL, Executor, Losses
from leafclick.training.rows import Rows
from leafclick.trees.boosting import (
    BoostedForest,
    BoostingConfig,
    Columns,
    Examples,
    lightgbm_params,
)

STRIPE = 1024  # rows are dealt out in stripes, so that every part spans the whole period
STOPPING_ROWS = 2_000_000  # validation rows, evenly spaced, that early stopping looks at
ELSEWHERE = np.empty((0, 0))  # in place of a matrix that a worker opens for itself


@dataclass(frozen=True)
class ClusterExecutor(Executor):
    cluster: Cluster

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]:
        return self.cluster.map(task, items, progress)


@dataclass(frozen=True)
class PartitionedExecutor(Executor):
    cluster: Cluster
    matrix: Path  # the source of all the rows that it is given
    growing: threading.Lock = field(default_factory=threading.Lock)  # a forest takes every worker

    def boost(
        self,
        train: Examples,
        validation: Examples | None,
        columns: Columns,
        config: BoostingConfig,
        seed: int,
    ) -> list[BoostedForest]:
        with self.growing, self.cluster.needing_every_worker(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs")  # its own default
            return [self._grow(train, validation, columns, c, seed) for c in config.candidates()]

    def losses(self, rows: Rows, inputs: Inputs, leaves: Array | None = None) -> Losses:
        threads = self.cluster.client.nthreads()
        homes = [worker for worker, count in threads.items() for _ in range(count)]
        rows = replace(rows, source=ELSEWHERE)
        parts = [
            self.cluster.submit(_losses, self.matrix, rows[part], inputs, **_prefer(worker))
            for part, worker in zip(_deal(len(rows), len(homes)), homes, strict=False)
        ]
        return lambda groups: SummedLoss(self.cluster, parts, groups)

    def _grow(
        self,
        train: Examples,
        validation: Examples | None,
        columns: Columns,
        config: BoostingConfig,
        seed: int,
    ) -> BoostedForest:
        import lightgbm as lgb

        visible, callbacks = columns.visible(config), list[Any]()
        if validation:
            held_out = validation[:: len(validation.rows) // STOPPING_ROWS + 1]
            callbacks.append(_Validate(self.matrix, replace(held_out, matrix=ELSEWHERE), visible))
        if validation and config.patience:
            callbacks.append(lgb.early_stopping(config.patience, verbose=False))
        params = lightgbm_params(config, seed, train, validation)
        del params["num_threads"]  # each worker uses its own
        model = lgb.DaskLGBMRegressor(n_estimators=config.max_trees, **params)  # takes any label
        model.fit(**self._arrays(train, visible), callbacks=callbacks, **columns.lightgbm())
        [curve] = model.evals_result_["validation"].values() if validation else [[]]
        return BoostedForest.of(model.booster_, config, list(map(float, curve)))

    def _arrays(self, train: Examples, visible: Array) -> dict[str, Any]:
        import dask.array as da

        workers = list(self.cluster.client.nthreads())
        dealt, x = _deal(len(train.rows), len(workers)), []
        for part, worker in zip(dealt, workers, strict=False):
            rows = replace(train[part], matrix=ELSEWHERE)
            gathered = self.cluster.submit(_gather, self.matrix, rows, visible, **_prefer(worker))
            x.append(da.from_delayed(gathered, (len(part), len(visible)), train.matrix.dtype))
        per_row = {"y": train.labels, "sample_weight": train.weights, "init_score": train.offsets}
        return {"X": da.concatenate(x)} | {
            name: da.concatenate([da.from_array(values[part], chunks=-1) for part in dealt])
            for name, values in per_row.items()
            if values is not None
        }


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

    matrix: Path
    rows: Examples
    visible: Array
    before_iteration = True

    def __call__(self, env: Any) -> None:
        if env.iteration == 0:
            train, rows = env.model.train_set, replace(self.rows, matrix=_open(self.matrix))
            binned = rows.binned(self.visible, params=train.params, reference=train)
            env.model.add_valid(binned, "validation")


def _deal(rows: int, parts: int) -> list[Array]:
    owner = np.arange(rows) // STRIPE % parts
    return [np.flatnonzero(owner == k) for k in range(owner.max() + 1)]


def _prefer(worker: str) -> dict[str, object]:
    return {"workers": [worker], "allow_other_workers": True}


def _open(matrix: Path) -> Array:
    return np.asarray(np.load(matrix, mmap_mode="r"))


def _gather(matrix: Path, rows: Examples, visible: Array) -> Array:
    return replace(rows, matrix=_open(matrix)).gather(visible)


def _losses(matrix: Path, rows: Rows, inputs: Inputs) -> Losses:
    return LOCAL.losses(replace(rows, source=_open(matrix)), inputs)
