from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from leafclick.logs.datasets.split import Split
from leafclick.schema import HOUR, Schema, microseconds
from leafclick.training import popularity as module
from leafclick.training.data import TrainingData
from leafclick.training.rows import Rows

SPLIT = Split(by="rows", validation_start=400, test_start=500, rows=600)


def make_log(weighted):
    """Items whose appeal swings within a day. Many rows share a time, and some have no item."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(0, 72 * 6, SPLIT.rows)) * (HOUR // 6)
    item = rng.integers(0, 4, SPLIT.rows)
    shown = rng.integers(1, 9, SPLIT.rows) if weighted else np.ones(SPLIT.rows, int)
    clicks = rng.binomial(shown, 0.4 + 0.35 * np.sin(times / (8 * HOUR) + 2 * item))
    names = np.array([None, "a", "b", "c"])[item]
    return pd.DataFrame({"time": times, "item": names, "shown": shown, "clicks": clicks})


def measure(log, folder, refresh, lag):
    log[["item"]].to_parquet(folder / "log.parquet")
    labels, times = (log["clicks"] / log["shown"]).to_numpy(), log["time"].to_numpy()
    weights = log["shown"].to_numpy(float) if log["shown"].max() > 1 else None
    rows = Rows([], np.empty((len(log), 0)), range(len(log)), labels, weights, times)
    schema = Schema(roles={"item": "categorical"}, item="item", timezone="UTC", lag=lag)
    data = TrainingData(folder, rows, schema, SPLIT)
    return module.popularity(data, folder / "log.parquet", refresh)


def brute_force(log, part, refresh, lag, window, smoothing):
    time, item, shown, clicks = (log[name].to_numpy() for name in log)
    background, p = clicks[SPLIT.train].sum() / shown[SPLIT.train].sum(), []
    for row in range(part.start, part.stop):
        counted = (np.arange(len(log)) < part.start) & (time + microseconds(lag) <= time[row])
        if refresh != "never":
            last_refresh = time[row] - time[row] % max(microseconds(refresh), 1)
            counted |= time + microseconds(lag) < last_refresh
        if window != "all":
            counted &= time > time[counted].max() - microseconds(window)
        own = counted & (item == item[row]) & pd.notna(item)
        prior = (clicks[counted].sum() + smoothing * background) / (
            shown[counted].sum() + smoothing
        )
        p.append((clicks[own].sum() + smoothing * prior) / (shown[own].sum() + smoothing))
    return np.array(p)


@pytest.mark.parametrize(
    ("refresh", "lag", "weighted"),
    [("1h", "10m", False), ("0s", "0s", True), ("6h", "2h", True), ("never", "1h", False)],
)
def test_popularity_is_the_brute_force_rate_with_the_settings_that_validate_best(
    tmp_path, monkeypatch, refresh, lag, weighted
):
    monkeypatch.setattr(module, "WINDOWS", ("all", "1d", "6h", "1h"))
    monkeypatch.setattr(module, "SMOOTHINGS", (1, 10, 1000))
    log = make_log(weighted)
    rows = log[SPLIT.validation]
    counts = np.r_[rows["clicks"], rows["shown"] - rows["clicks"]]

    def loss(settings):
        p = brute_force(log, SPLIT.validation, refresh, lag, *settings)
        return log_loss(np.repeat([1, 0], len(p)), np.tile(p, 2), sample_weight=counts)

    best = min(product(module.WINDOWS, module.SMOOTHINGS), key=loss)
    found = measure(log, tmp_path, refresh, lag)
    assert (found.window, found.smoothing) == best
    assert found.validation_loss == pytest.approx(loss(best))
    np.testing.assert_allclose(found.p, brute_force(log, SPLIT.test, refresh, lag, *best))


def test_a_test_label_counts_from_the_first_refresh_after_its_lag(tmp_path):
    log, row = make_log(weighted=False), 520
    before = measure(log, tmp_path, "1h", "90m").p
    log.loc[row, "clicks"] = 1 - log.loc[row, "clicks"]
    changed = measure(log, tmp_path, "1h", "90m").p != before
    due = (log["time"][row] + microseconds("90m")) // HOUR * HOUR + HOUR
    times = log["time"][SPLIT.test]
    assert times[changed].min() == times[times >= due].min()
