"""The features stage, whose tasks each keep a shard of the history, against one whole replay."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.features import backfill, packed, shards, states, store
from leafclick.features.component import Component
from leafclick.features.components import COMPONENTS
from leafclick.features.feature import Feature
from leafclick.features.history import History
from leafclick.features.persistence import history_arrays, load_featurizer, save_featurizer
from leafclick.features.refresh import ServingConfig, deployments, schedule
from leafclick.features.replay import Replay
from leafclick.logs.datasets.split import Split
from leafclick.schema import HOUR, LABEL, SECOND, SLATE, TIME, WEIGHT, Schema, value_columns
from leafclick.training import featurize

ENTITIES = [["user"], ["ad"], ["user", "ad"]]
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


def make_log(timed, moments=60):
    rng, slates = np.random.default_rng(0), np.arange(SPLIT.rows) // 3
    times = np.sort(rng.integers(0, moments, slates[-1] + 1)) * 20 * HOUR // moments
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


def backfilled(folder, log, refresh, zone="UTC", lag="0s", version=3, widest=64, entities=ENTITIES):
    keys = {name: "key" for name in log.column_names if name.startswith("tags#")}
    schema = Schema(
        roles={"user": "categorical", "ad": "categorical", "rank": "numeric"} | keys,
        list_entities=[["user", "tags"], ["tags"]] if keys else [],
        entities=entities,
        **{"timezone": zone, "lag": lag, "item": "ad", "position": "rank"},
        **{"slate": "page", "weighted": True},
    )
    pq.write_table(log, path := folder / "log.parquet", row_group_size=64)
    config, serving = CONFIG.model_copy(update={"version": version}), ServingConfig(refresh=refresh)
    featurize.featurize(path, schema, SPLIT, config, serving, widest, folder, folder)
    return load_featurizer(folder / "log_end")


def assert_equals_one_replay(folder, log, saved):
    featurizer = replace(saved, history=History.empty(saved.schema, saved.history.config))
    rows, lag, refresh = featurizer.keyed(log), saved.history.lag, saved.history.config.refresh
    early = late = schedule(refresh, lag)
    if refresh == "never":
        period = rows.times[-1] - rows.times[SPLIT.test_start]
        early = deployments(rows.times[SPLIT.validation_start], period, lag)
    matrix, parts = np.load(folder / "matrix.npy"), (slice(SPLIT.test_start), SPLIT.test)
    for name, part, cutoffs in zip(("test_start", "log_end"), parts, (early, late), strict=True):
        found, own = load_featurizer(folder / name).history, rows[part]
        np.testing.assert_array_equal(matrix[part], Replay(featurizer, cutoffs).transform(own))
        own = own[found.learning_order(own)]
        featurizer = featurizer.including(own, found.earliest_cutoff).advanced_to(found.as_of)
        expected = history_arrays(featurizer.history)
        if found.as_of == found.latest:  # test rows at that time are new, whatever they repeat
            expected["latest_rows"] = expected["latest_rows"][:0]
        np.testing.assert_equal(history_arrays(found), expected)


@pytest.fixture(autouse=True)
def everything_in_small_parts(monkeypatch):
    monkeypatch.setattr(featurize, "BLOCK_ROWS", 50)
    monkeypatch.setattr(backfill, "partition_count", lambda *_: 3)
    monkeypatch.setattr(shards, "MOST_KEYS", 150)
    monkeypatch.setattr(store, "PART", 20)
    monkeypatch.setattr(packed, "PIECE", 7)
    monkeypatch.setattr(states, "RESIDENT", 2e-7)  # so that the larger tables are on disk


@pytest.mark.parametrize(
    ("refresh", "zone", "lag", "moments", "version"),
    [
        ("0s", "UTC", "0s", 60, 3),
        ("2h", "UTC", "30m", 60, 2),
        ("2h", "UTC", "30m", 4, 3),  # each time has several blocks
        ("never", "UTC", "30m", 60, 3),
        ("20s", None, "5s", 60, 3),
    ],
)
def test_shards_give_what_one_replay_does(refresh, zone, lag, moments, version, tmp_path):
    log = make_log(zone, moments)
    assert_equals_one_replay(tmp_path, log, backfilled(tmp_path, log, refresh, zone, lag, version))


def test_shards_give_what_one_replay_does_for_entities_with_a_list(tmp_path):
    log, rng = make_log(timed=True), np.random.default_rng(1)
    tags = rng.permuted(np.tile([*"stuvwxyz"], (len(log), 1)), axis=1)
    counts = rng.integers(0, 9, len(log))
    for place, name in enumerate(value_columns("tags")):
        log = log.append_column(name, pa.array(tags[:, place], mask=place >= counts))
    saved = backfilled(tmp_path, log, "2h", lag="30m")
    assert {"user & tags: effect", "tags: clicks"} <= {feature.name for feature in saved.features}
    assert_equals_one_replay(tmp_path, log, saved)


class Streak(Component):
    """A new history feature, whole: how many rows each entity has had since its last click."""

    name, state_width = "streak", 2

    @property
    def features(self):
        return [Feature(f"{e}: streak", "historical", "count", e) for e in self.schema.entities]

    def keys(self, rows):
        return self.field_keys(rows, np.arange(3))

    def learn(self, draft, outcomes):
        for (row, _), new in np.ndenumerate(draft.targets):
            if new >= 0:
                last_seen, streak = draft.table.states[new - 1]
                streak = 0 if outcomes.times[row] - last_seen > self.retention else streak
                draft.table.states[new] = (
                    outcomes.times[row],
                    (streak + 1) * (1 - outcomes.labels[row]),
                )

    def write_features(self, out, column, states, view):
        last_seen, streak = states[:, :, 0, 0], states[:, :, 0, 1]
        known = last_seen >= view.ends[:, None] - self.retention
        out[:, column : column + streak.shape[1]] = known * streak


@pytest.mark.parametrize("independent_keys", [False, True])
def test_a_new_component_needs_only_to_be_listed(independent_keys, tmp_path, monkeypatch):
    log = make_log("UTC")
    (tmp_path / "before").mkdir()
    before = backfilled(tmp_path / "before", log, "0s")
    monkeypatch.setattr(Streak, "independent_keys", independent_keys)
    monkeypatch.setitem(COMPONENTS, Streak.name, Streak)
    saved = backfilled(tmp_path, log, "0s")
    assert_equals_one_replay(tmp_path, log, saved)
    assert load_featurizer(tmp_path / "before/log_end").features == before.features

    later = saved.keyed(log[:4].set_column(1, TIME, [np.full(4, 20 * HOUR)]))
    lesson = replace(later, times=later.times + np.arange(4), labels=np.array([1.0, 0, 0, 0]))
    lesson.keys[:] = lesson.keys[0]
    save_featurizer(saved.including(lesson), tmp_path / "again")
    loaded = load_featurizer(tmp_path / "again")
    streak = [feature.name for feature in loaded.features].index("('ad',): streak")
    assert loaded.as_served(replace(later, times=later.times + 9))[0, streak] == 3


@pytest.mark.parametrize(("max_categories", "has_feature"), [(3, True), (4, False)])
def test_a_column_that_the_trees_skip_has_its_effect_as_a_feature(
    max_categories, has_feature, tmp_path
):
    saved = backfilled(tmp_path, make_log("UTC"), "1h", widest=max_categories, entities=[["user"]])
    features = {feature.name: feature for feature in saved.features}
    assert features["ad"].width == 4
    assert ("ad: effect" in features) == has_feature
