"""LightGBM on the raw columns, with its own handling of categories."""

import lightgbm as lgb
import numpy as np

from benchmarks.peers.problem import Log, search

FIXED = {"objective": "binary", "learning_rate": 0.05, "num_threads": 1, "verbosity": -1}
GRID = {
    "num_leaves": [31, 8, 96],
    "cat_smooth": [10, 100],
    "extra_trees": [False, True],
    "feature_fraction": [0.7, 0.35],
    "lambda_l2": [10, 100],
    "max_cat_threshold": [32, 256],
    "min_data_per_group": [100, 20],
}


def predict(log: Log) -> tuple[np.ndarray, dict]:
    def rows(part: slice) -> lgb.Dataset:
        return lgb.Dataset(log.x[part], log.y[part])

    def fit(settings: dict) -> tuple[float, int]:
        stop = [lgb.early_stopping(40, verbose=False)]
        booster = lgb.train(
            FIXED | settings, rows(log.train), 2000, [rows(log.validation)], callbacks=stop
        )
        return booster.best_score["valid_0"]["binary_logloss"], booster.best_iteration

    settings, trees = search(fit, GRID)
    refitted = lgb.train(FIXED | settings, rows(slice(log.test_start)), trees)
    return refitted.predict(log.x[log.test_start :], num_threads=1), settings | {"trees": trees}
