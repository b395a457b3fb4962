"""CatBoost on the raw columns, with its ordered target statistics of categories and their pairs.

Two of its defaults suit a click log badly:

- A row's target statistics count the labels of its slate and its session, which a served model
  does not have. So the validation loss can turn upward after a few trees. The search may leave out
  such ids, or shuffle the rows.
- Boosting starts from a probability of one half, and a few trees do not get from there to the
  click rate. `boost_from_average` starts at that rate.
"""

import numpy as np
from catboost import CatBoostClassifier, Pool

from benchmarks.peers.problem import Log, tune_forest

FIXED = {
    "boost_from_average": True,
    "thread_count": 1,
    "verbose": False,
    "allow_writing_files": False,
}
LEARNING_RATE = 0.1


def predict(log: Log) -> tuple[np.ndarray, dict]:
    x = log.x.assign(**{name: log.x[name].cat.codes for name in log.categorical})

    def rows(part: slice) -> Pool:
        return Pool(x[part], log.y[part], cat_features=log.categorical, thread_count=1)

    def fit(settings: dict) -> tuple[float, int]:
        model = CatBoostClassifier(iterations=2000, **FIXED, **settings)
        model.fit(train, eval_set=validation, early_stopping_rounds=20)
        return model.get_best_score()["validation"]["Logloss"], model.get_best_iteration() + 1

    train, validation = rows(log.split.train), rows(log.split.validation)
    settings, trees = tune_forest(fit, _grids(log), LEARNING_RATE, log)
    refitted = CatBoostClassifier(iterations=trees, **FIXED, **settings).fit(rows(log.before_test))
    p = refitted.predict_proba(x[log.split.test], thread_count=1)[:, 1]
    return p, settings | {"trees": trees}


def _grids(log: Log) -> list[dict[str, list]]:
    ids = {"ignored_features": [list(columns) or None for columns in log.ids_to_leave_out()]}
    pairs, shape = {"max_ctr_complexity": [1, 2]}, {"depth": [6, 4], "l2_leaf_reg": [3, 30]}
    if log.is_small:  # from CatBoost's own encoding, once in the log's order and once shuffled
        grid = pairs | shape | {"one_hot_max_size": [2, 64]} | ids
        return [{"has_time": [in_order]} | grid for in_order in (True, False)]
    # Target statistics of small categories, and pairs, each take over twice as long: so, last.
    return [{"has_time": [False, True]} | ids | shape | {"one_hot_max_size": [64, 2]} | pairs]
