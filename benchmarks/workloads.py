"""The rows and the forest that the steps are timed on."""

from dataclasses import dataclass
from functools import cache, cached_property

import lightgbm as lgb
import numpy as np
from scipy.special import expit

from benchmarks.project import project, repro
from leafclick import LeafEncoder
from leafclick.training.data import TrainingData

ROWS, TEST_ROWS, TREES = 100_000, 25_000, 500
PARAMS = {"objective": "binary", "num_leaves": 12, "learning_rate": 0.05, "verbosity": -1}


@dataclass
class Workload:
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    booster: lgb.Booster

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, categorical: list[int]) -> "Workload":
        rows = lgb.Dataset(x[:ROWS], y[:ROWS], categorical_feature=categorical)
        return cls(x[:ROWS], y[:ROWS], x[ROWS:], lgb.train(PARAMS, rows, TREES))

    @cached_property
    def codes(self) -> np.ndarray:
        return LeafEncoder.from_booster(self.booster).apply(self.x)


@cache
def numeric() -> Workload:
    """Forty normal columns, with linear effects and interactions."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS + TEST_ROWS, 40)).astype(np.float32)
    score = x @ rng.normal(0, 0.15, 40) + (x[:, :5] * x[:, 5:10]).sum(axis=1) * 0.3 - 3
    return Workload.fit(x, (rng.random(len(x)) < expit(score)).astype(np.int8), [])


@cache
def features() -> Workload:
    """The pipeline's features of the simulated log, every category and id among them."""
    with project() as folder:
        repro(folder, "features")
        data = TrainingData.load(folder / "artifacts/features")
        x, y = (
            np.array(values[: ROWS + TEST_ROWS]) for values in (data.rows.matrix, data.rows.labels)
        )
    return Workload.fit(x, y, [j for j, feature in enumerate(data.features) if feature.width])
