"""LightGBM on the raw columns and on plain click counters: what a good team has.

For each entity that leafclick keeps history of, it gets the impressions, the clicks and a smoothed
click rate, over the last hour, the last day and all time. A row's counters know the labels before
its cutoff, in training as in service. The counting shares no code with leafclick's.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.peers import lightgbm
from benchmarks.peers.problem import Log

HOUR = 3_600_000_000  # microseconds
WINDOWS = {"hour": HOUR, "day": 24 * HOUR, "ever": None}
SMOOTHING = 10  # a rate leans on the training rows' as if on this many impressions


def predict(log: Log) -> tuple[np.ndarray, dict]:
    return lightgbm.predict(replace(log, x=log.x.join(counters(log))))


def counters(log: Log) -> pd.DataFrame:
    prior, columns = log.y[log.split.train].mean(), {}
    known = np.searchsorted(log.times, log.cutoffs)  # how many rows precede each row's cutoff
    for entity in log.entities:
        keys = log.x.groupby(entity, observed=True).ngroup().to_numpy()  # NaN if a part is missing
        for window, length in WINDOWS.items():
            expired = np.searchsorted(log.times, log.cutoffs - length) if length else 0
            shown, clicks = _totals(keys, log.y, expired, known)
            name = "_".join([*entity, window])
            columns[f"{name}_shown"], columns[f"{name}_clicks"] = shown, clicks
            columns[f"{name}_rate"] = (clicks + SMOOTHING * prior) / (shown + SMOOTHING)
    return pd.DataFrame(columns, index=log.x.index)


def _totals(
    keys: np.ndarray, y: np.ndarray, start: np.ndarray | int, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the impressions and clicks of its key among the rows from start to stop."""
    missing, rows = np.isnan(keys), len(keys)
    first_of_key = np.where(missing, -1, keys).astype(np.int64) * (rows + 1)
    by_key_then_row = first_of_key + np.arange(rows)
    order = np.argsort(by_key_then_row)
    clicks_before = np.append(0, np.cumsum(y[order], dtype=np.int64))
    low, high = (np.searchsorted(by_key_then_row[order], first_of_key + k) for k in (start, stop))
    shown, clicks = high - low, clicks_before[high] - clicks_before[low]
    return np.where(missing, np.nan, shown), np.where(missing, np.nan, clicks)
