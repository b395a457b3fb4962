"""CatBoost on the raw columns, with its ordered target statistics of categories and their pairs."""

import numpy as np
from catboost import CatBoostClassifier, Pool

from benchmarks.peers.problem import Log, search

FIXED = {"learning_rate": 0.1, "thread_count": 1, "verbose": False, "allow_writing_files": False}
GRID = {
    "has_time": [True, False],
    "max_ctr_complexity": [1, 2],
    "depth": [6, 4],
    "l2_leaf_reg": [3, 30],
}


def predict(log: Log) -> tuple[np.ndarray, dict]:
    x = log.x.assign(**{name: log.x[name].cat.codes for name in log.categorical})

    def rows(part: slice) -> Pool:
        return Pool(x[part], log.y[part], cat_features=log.categorical, thread_count=1)

    def fit(settings: dict) -> tuple[float, int]:
        model = CatBoostClassifier(iterations=1000, **FIXED, **settings)
        model.fit(rows(log.train), eval_set=rows(log.validation), early_stopping_rounds=20)
        return model.get_best_score()["validation"]["Logloss"], model.get_best_iteration() + 1

    settings, trees = search(fit, GRID)
    refitted = CatBoostClassifier(iterations=trees, **FIXED, **settings)
    refitted.fit(rows(slice(log.test_start)))
    p = refitted.predict_proba(x[log.test_start :], thread_count=1)[:, 1]
    return p, settings | {"trees": trees}
