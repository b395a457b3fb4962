"""LightGBM on the raw columns, with its own handling of categories."""

import lightgbm as lgb
import numpy as np

from benchmarks.peers.problem import Log, tune_forest

FIXED = {"objective": "binary", "num_threads": 1, "verbosity": -1}
LEARNING_RATE = 0.05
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
    def train(settings: dict, part: slice, trees: int, stop_early: bool) -> lgb.Booster:
        params = FIXED | settings
        x = log.x.drop(columns=list(params.pop("without")))
        rows = lgb.Dataset(x[part], log.y[part])
        if not stop_early:
            return lgb.train(params, rows, trees)
        validation = lgb.Dataset(x[log.split.validation], log.y[log.split.validation])
        patience = round(2 / params["learning_rate"])
        stop = lgb.early_stopping(patience, verbose=False)
        return lgb.train(params, rows, trees, [validation], callbacks=[stop])

    def fit(settings: dict) -> tuple[float, int]:
        booster = train(settings, log.split.train, 2000, stop_early=True)
        return booster.best_score["valid_0"]["binary_logloss"], booster.best_iteration

    # A search can end differently when it leaves ids out first than when it does so last.
    ids = {"without": log.ids_to_leave_out()}
    grids = [ids | GRID, GRID | ids] if log.is_small else [ids | GRID]
    settings, trees = tune_forest(fit, grids, LEARNING_RATE, log)
    refitted = train(settings, log.before_test, trees, stop_early=False)
    p = refitted.predict(log.x[log.split.test][refitted.feature_name()], num_threads=1)
    return p, settings | {"trees": trees}
