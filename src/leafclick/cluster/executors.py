"""One fit, spread over Dask's workers.

Each worker reads its own part of the training rows. The trees come from
`lightgbm.dask`. For a linear layer, each worker encodes its rows' leaves once, and then answers
every step of the optimizer with their loss and gradient.
"""

import operator
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from leafclick.cluster.connection import Cluster
from leafclick.linear.batch import LogLoss
from leafclick.linear.coordinates import Moments
from leafclick.model.inputs import Inputs
from leafclick.schema import Array
from leafclick.training.growing import Candidate, binned, columns, gathered, lightgbm_params
from leafclick.training.learner import LOCAL, Executor, Losses
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest

STRIPE = 1024  # rows are dealt out in stripes, so that every part spans the whole period
STOPPING_ROWS = 2_000_000  # validation rows, evenly spaced, that early stopping looks at


@dataclass(frozen=True)
class PartitionedExecutor(Executor):
    cluster: Cluster
    matrix: Path  # the source of all the rows that it is given
    growing: threading.Lock = field(default_factory=threading.Lock)  # a forest takes every worker

    def boost(
        self, train: Rows, validation: Rows | None, candidates: Sequence[Candidate], seed: int
    ) -> list[BoostedForest]:
        with self.growing, self.cluster.needing_every_worker(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs")  # its own default
            return [self._grow(train, validation, candidate, seed) for candidate in candidates]

    def losses(self, rows: Rows, inputs: Inputs, leaves: Array | None = None) -> Losses:
        threads = self.cluster.client.nthreads()
        homes = [worker for worker, count in threads.items() for _ in range(count)]
        rows = _without_matrix(rows)
        parts = [
            self.cluster.submit(_losses, self.matrix, rows[part], inputs, **_prefer(worker))
            for part, worker in zip(_deal(len(rows), len(homes)), homes, strict=False)
        ]
        return lambda groups: SummedLoss(self.cluster, parts, groups)

    def _grow(
        self, train: Rows, validation: Rows | None, candidate: Candidate, seed: int
    ) -> BoostedForest:
        import lightgbm as lgb

        config = candidate.settings.model_copy(update={"quantized": False})
        visible, callbacks = candidate.visible, list[Any]()
        if validation:
            held_out = validation[:: len(validation) // STOPPING_ROWS + 1]
            callbacks.append(_Validate(self.matrix, _without_matrix(held_out), visible))
        if validation and config.patience:
            callbacks.append(lgb.early_stopping(config.patience, verbose=False))
        params = lightgbm_params(config, seed, train, validation)
        del params["num_threads"]  # each worker uses its own
        model = lgb.DaskLGBMRegressor(n_estimators=config.max_trees, **params)  # takes any label
        model.fit(**self._arrays(train, visible), callbacks=callbacks, **columns(train.features))
        [curve] = model.evals_result_["validation"].values() if validation else [[]]
        return BoostedForest.of(model.booster_, config, list(map(float, curve)))

    def _arrays(self, train: Rows, visible: Sequence[bool]) -> dict[str, Any]:
        import dask.array as da

        workers = list(self.cluster.client.nthreads())
        dealt, x = _deal(len(train), len(workers)), []
        for part, worker in zip(dealt, workers, strict=False):
            rows = _without_matrix(train[part])
            copied = self.cluster.submit(_gather, self.matrix, rows, visible, **_prefer(worker))
            x.append(da.from_delayed(copied, (len(part), len(visible)), train.source.dtype))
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
    rows: Rows
    visible: Sequence[bool]
    before_iteration = True

    def __call__(self, env: Any) -> None:
        if env.iteration == 0:
            train, rows = env.model.train_set, replace(self.rows, source=_open(self.matrix))
            env.model.add_valid(binned(rows, self.visible, train.params, train), "validation")


def _without_matrix(rows: Rows) -> Rows:
    """To send to a worker, which opens the matrix for itself."""
    return replace(rows, source=np.empty((0, 0)), bins=None)


def _deal(rows: int, parts: int) -> list[Array]:
    owner = np.arange(rows) // STRIPE % parts
    return [np.flatnonzero(owner == k) for k in range(owner.max() + 1)]


def _prefer(worker: str) -> dict[str, object]:
    return {"workers": [worker], "allow_other_workers": True}


def _open(matrix: Path) -> Array:
    return np.asarray(np.load(matrix, mmap_mode="r"))


def _gather(matrix: Path, rows: Rows, visible: Sequence[bool]) -> Array:
    return gathered(replace(rows, source=_open(matrix)), visible)


def _losses(matrix: Path, rows: Rows, inputs: Inputs) -> Losses:
    return LOCAL.losses(replace(rows, source=_open(matrix)), inputs)
