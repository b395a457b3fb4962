"""A model of a log without timestamps, which cannot know how long it has gone without updates."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

from leafclick.features.persistence import load_featurizer
from leafclick.features.refresh import ServingConfig
from leafclick.logs.datasets.split import Split
from leafclick.schema import LABEL, SECOND, TIME, WEIGHT, Schema
from leafclick.training.featurize import FeatureConfig, featurize

SCHEMA = Schema(roles={"ad": "categorical"}, entities=[["ad"]], weighted=True)
TRAINED_ON, FROZEN_EVERY = 40_000, 2000


def sampled_log(rng):
    """A steady click rate for each ad, with a tenth of the non-clicks kept and weighted."""
    ads = rng.integers(0, 300, 200_000)
    clicks = rng.random(len(ads)) < expit(rng.normal(-0.6, 0.7, 300))[ads]
    kept = clicks | (rng.random(len(ads)) < 0.1)
    clicks, times = clicks[kept], np.arange(kept.sum()) * SECOND
    columns = {LABEL: clicks * 1, TIME: times, WEIGHT: np.where(clicks, 1.0, 10.0)}
    return pa.table(columns | {"ad": ads[kept].astype(str)})


def calibrations(folder, log, version):
    """Of the effects on the log's last rows, with updates stopped at each of many earlier rows."""
    folder.mkdir()
    pq.write_table(log[:TRAINED_ON], path := folder / "log.parquet")
    split = Split(by="rows", validation_start=26_000, test_start=32_000, rows=TRAINED_ON)
    config = FeatureConfig(
        **{"windows": [], "smoothing": 10, "half_lives": [], "effects": True, "retention": None},
        **{"min_count": 2, "max_vocabulary": 1000, "version": version},
    )
    featurize(path, SCHEMA, split, config, ServingConfig(refresh="1h"), 64, folder, folder)
    featurizer = load_featurizer(folder / "log_end")
    column = [feature.name for feature in featurizer.features].index("entity effects: log-odds")
    rows, found = featurizer.keyed(log), []
    last = rows[-20_000:]
    for start in range(TRAINED_ON, len(rows) - len(last), FROZEN_EVERY):
        p = expit(featurizer.as_served(last)[:, column])
        found.append(p @ last.weights / (last.labels @ last.weights))
        featurizer = featurizer.including(rows[start : start + FROZEN_EVERY])
    return np.array(found)


@pytest.mark.slow
def test_calibration_does_not_depend_on_where_the_updates_stop(tmp_path):
    log = sampled_log(np.random.default_rng(0))
    before, now = (calibrations(tmp_path / str(version), log, version) for version in (2, 3))
    assert np.ptp(before) > 2 * np.ptp(now)
    assert np.abs(now - 1).max() < 0.05 < np.abs(before - 1).max()
