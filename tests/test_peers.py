"""The accuracy benchmark's peers get a fair problem."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.peers.counters import HOUR, WINDOWS, counters
from benchmarks.peers.problem import Log
from leafclick.logs.datasets.split import Split

ROWS = 300


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(0, 60, ROWS)) * HOUR // 2
    x = pd.DataFrame(
        {
            "user": rng.choice(["a", "b", "c", None], ROWS),
            "item": rng.integers(0, 3, ROWS),
            "session": np.arange(ROWS) // 5,
        }
    )
    return Log(
        x=x.astype("category"),
        y=rng.integers(0, 2, ROWS).astype(np.int8),
        split=Split(by="rows", validation_start=200, test_start=250, rows=ROWS),
        times=times,
        cutoffs=times // HOUR * HOUR - HOUR // 2,
        entities=[["item"], ["user", "item"]],
        user="user",
        item="item",
    )


@pytest.mark.parametrize("window", WINDOWS)
def test_the_counters_equal_brute_force_and_know_nothing_past_the_cutoff(log, window):
    found = counters(log)
    for entity in log.entities:
        name = "_".join([*entity, window])
        for row, cutoff in enumerate(log.cutoffs):
            key = log.x.loc[row, entity]
            same = (log.x[entity].to_numpy() == key.to_numpy()).all(axis=1)
            recent = log.times >= cutoff - (WINDOWS[window] or np.inf)
            labels = log.y[same & recent & (log.times < cutoff)]
            expected = [np.nan] * 2 if key.isna().any() else [len(labels), labels.sum()]
            counted = [found[f"{name}_shown"][row], found[f"{name}_clicks"][row]]
            np.testing.assert_array_equal(counted, expected)


def test_a_peer_may_leave_out_the_ids_that_do_not_recur(log):
    assert log.ids_to_leave_out() == [(), ("session",), ("user", "session")]
