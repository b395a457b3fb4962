"""The features stage, whose tasks each keep a shard of the history, against one whole replay."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.features import backfill, persistence, store
from leafclick.features.history import History
from leafclick.features.persistence import history_arrays, load_featurizer
from leafclick.features.refresh import deployments, schedule
from leafclick.features.replay import Replay
from leafclick.logs.datasets.split import Split
from leafclick.schema import HOUR, LABEL, SECOND, SLATE, TIME, WEIGHT, Schema
from leafclick.training import featurize

SPLIT = Split(by="rows", validation_start=240, test_start=300, rows=420)
CONFIG = featurize.FeatureConfig(
    windows=["1h"],
    smoothing=5,
    half_lives=["2h"],
    effects=True,
    retention="3h",
    min_count=2,
    max_vocabulary=10,
)


def make_log(timed):
    rng, slates = np.random.default_rng(0), np.arange(SPLIT.rows) // 3
    times = np.sort(rng.integers(0, 60, slates[-1] + 1)) * HOUR // 3
    return pa.table(
        {
            LABEL: rng.integers(0, 2, SPLIT.rows, dtype=np.int8),
            TIME: times[slates] if timed else 3 * slates * SECOND,
            WEIGHT: rng.random(SPLIT.rows) + 0.5,
            SLATE: slates.astype(str),
            "user": pa.array(rng.choice([*"abcdefghijklmnop", None], SPLIT.rows), pa.string()),
            "ad": rng.choice(["x", "y"], SPLIT.rows),
            "rank": np.arange(SPLIT.rows) % 3 + 1.0,
        }
    )


@pytest.mark.parametrize(
    ("refresh", "zone", "lag"),
    [("0s", "UTC", "0s"), ("2h", "UTC", "30m"), ("never", "UTC", "30m"), ("20s", None, "5s")],
)
def test_shards_give_what_one_replay_does(refresh, zone, lag, tmp_path, monkeypatch):
    monkeypatch.setattr(featurize, "BLOCK_ROWS", 50)
    monkeypatch.setattr(backfill, "partition_count", lambda *_: 3)
    monkeypatch.setattr(persistence, "PIECE", 7)
    monkeypatch.setattr(store, "RESIDENT", 2e-7)  # so that the larger segments are on disk
    schema = Schema(
        roles={"user": "categorical", "ad": "categorical", "rank": "numeric"},
        entities=[["user"], ["ad"], ["user", "ad"]],
        **{"timezone": zone, "lag": lag, "item": "ad", "position": "rank"},
        **{"slate": "page", "weighted": True},
    )
    pq.write_table(log := make_log(zone), path := tmp_path / "log.parquet", row_group_size=64)
    featurize.featurize(path, schema, SPLIT, CONFIG, refresh, tmp_path, tmp_path)

    saved = load_featurizer(tmp_path / "log_end")
    featurizer = replace(saved, history=History.empty(schema, saved.history.config))
    rows, lag = featurizer.keyed(log), featurizer.history.lag
    early = late = schedule(refresh, lag)
    if refresh == "never":
        period = rows.times[-1] - rows.times[SPLIT.test_start]
        early = deployments(rows.times[SPLIT.validation_start], period, lag)
    matrix, parts = np.load(tmp_path / "matrix.npy"), (slice(SPLIT.test_start), SPLIT.test)
    for name, part, cutoffs in zip(("test_start", "log_end"), parts, (early, late), strict=True):
        replay, found = Replay(featurizer, cutoffs), load_featurizer(tmp_path / name).history
        np.testing.assert_array_equal(matrix[part], replay.transform(rows[part]))
        featurizer = replay.finish().advanced_to(found.as_of)
        expected = history_arrays(featurizer.history)
        if found.as_of == found.latest:  # test rows at that time are new, whatever they repeat
            expected["latest"] = expected["latest"][:0]
        np.testing.assert_equal(history_arrays(found), expected)
