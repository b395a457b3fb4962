"""Rankers that log into a deployment with no HTTP, and what its updates should make of that."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from leafclick import load_model
from leafclick.serving.events import EventQueue
from leafclick.serving.file_sink import FileSink
from leafclick.serving.ranking import Ranker


@contextmanager
def worker(live):
    events = EventQueue(FileSink(live))
    try:
        yield Ranker(load_model(live), events=events, version="v1")
    finally:
        events.close()


def serve(live, pages, every=2):
    """Rank the pages on one worker, and click some on another. Returns the rows as a log."""
    log = []
    with worker(live) as ranking, worker(live) as clicking:
        for number, (context, candidates) in enumerate(pages):
            slate = ranking.rank(context, candidates, top=3)
            for slot, index in enumerate(slate.indices):
                if clicked := bool(every) and number % every == 0 and slot == number % 3:
                    clicking.click(slate.request_id, index)
                placed = {"slate_id": slate.request_id, "position": slot + 1, "click": int(clicked)}
                log.append(context | candidates[index] | placed)
    return log


def assert_learnt(live, model, log):
    """`log` is what the deployment has learnt since `model`, no more and no less."""
    learnt, expected = load_model(live), model.update(log) if log else model
    later = expected.as_of + pd.Timedelta("2h") if expected.as_of else None
    probes = [row | {"time": later} for row in log or [dict.fromkeys(model.dataset.inputs)]]
    assert learnt.as_of == expected.as_of
    np.testing.assert_array_equal(learnt.features(probes), expected.features(probes))


def kept(live, folder="rows"):
    files = sorted(live.glob(f"served/{folder}/*.parquet"))
    return pd.concat(map(pd.read_parquet, files)) if files else pd.DataFrame()
