"""`leafclick update MODEL FILE -o MODEL`: killed, run twice at once, and short of disk."""

import time
from collections import Counter

import numpy as np
import pandas as pd

from leafclick import load_model
from leafclick.stream.example import example
from soak.processes import Process, assert_named_failure, drafts

ROWS = 200  # in each update


def soak(folder, kills, rng):
    expected, days = example(training_days=2, days=6, rows=30_000, click_rate=0.1)
    log = pd.concat(days).drop_duplicates("time", ignore_index=True)
    batches = (log[start : start + ROWS] for start in range(0, len(log) - 2 * ROWS, ROWS))
    expected.save(folder / "model")

    def update(rows, name="rows", **limits):
        rows.to_parquet(folder / f"{name}.parquet")
        command = "leafclick", "update", "model", f"{name}.parquet", "-o", "model"
        (output := folder / f"{name}.log").write_text("")
        return Process(folder, output, *command, **limits)

    def is_saved(model):
        saved = load_model(folder / "model")
        return np.array_equal(*(m.features(log[-ROWS:]) for m in (saved, model)), equal_nan=True)

    began = time.monotonic()
    update(rows := next(batches)).succeed()
    seconds, expected, outcomes = time.monotonic() - began, expected.update(rows), Counter()
    rows = next(batches)
    while outcomes.total() < kills:
        killed = kill(update(rows), folder, seconds, rng)
        landed = is_saved(updated := expected.update(rows))
        assert landed or (killed and is_saved(expected)), "the model is neither the old nor the new"
        outcomes["new" if landed else "old"] += killed
        if landed:
            expected, rows = updated, next(batches)

    assert_named_failure(update(rows, file_size=rng.randrange(2_000, 20_000)))
    assert is_saved(expected)

    both = [rows, next(batches)]
    codes = [process.wait() for process in [update(both[0], "first"), update(both[1], "second")]]
    # If the later rows go first, the earlier ones may be too late. No success may be forgotten.
    for rows, code in zip(both, codes, strict=True):
        expected = expected if code else expected.update(rows)
    assert 0 in codes and is_saved(expected) and not drafts(folder)
    return f"{kills} kills left {dict(outcomes)}; no room; two at once ended with {codes}"


def kill(process, folder, seconds, rng):
    """Mostly while it writes, which is a hundredth of its life."""
    old, writing = drafts(folder), rng.random() < 0.8
    with process:
        if writing:
            process.until(lambda: drafts(folder) - old, pause=0.001)
        time.sleep(rng.uniform(0, 0.1 if writing else seconds))
        if not process.kill():
            process.succeed()
            return False
    return True
