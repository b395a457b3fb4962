"""Small random logs, and empty histories to replay them through."""

import numpy as np
import pyarrow as pa

from leafclick.features.component import HistoryConfig
from leafclick.features.components import COMPONENTS
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keyed import key_fields
from leafclick.features.refresh import schedule
from leafclick.features.replay import Replay
from leafclick.features.vocabulary import Vocabulary
from leafclick.schema import HOUR, LABEL, SECOND, TIME, WEIGHT, Schema, value_columns
from leafclick.storage import chunks

MINUTE = 60 * SECOND
RETENTION, STALENESS = 3 * HOUR, 2 * HOUR
ROLES = {"user": "categorical", "ad": "categorical"}


def blank(lag="0s", retention="3h", newest=False, **declared):
    declared = {"roles": ROLES, "entities": [["user"], ["user", "ad"]]} | declared
    schema = Schema(timezone="UTC", lag=lag, **declared)
    config = HistoryConfig(
        windows=["30m", "2h"],
        smoothing=5,
        half_lives=["1h"],
        retention=retention,
        variances=[[0.1, 0.05, 0.02]] * (len(key_fields(schema)) + len(schema.list_entities) + 1),
        max_staleness=STALENESS,
        own_effects=[0, 2],
        components=tuple(COMPONENTS),
        rounded=newest,
        shuffled_ties=newest,
    )
    vocabularies = [Vocabulary(group, [[]] * len(group)) for group in key_fields(schema)]
    return Featurizer(vocabularies, History.empty(schema, config))


def make_log(seed, rows=120):
    rng = np.random.default_rng(seed)
    users = rng.choice(["a", "b", "ab", "rare", None], rows, p=[0.4, 0.3, 0.15, 0.05, 0.1])
    return pa.table(
        {
            LABEL: rng.integers(0, 2, rows, dtype=np.int8),
            TIME: np.sort(rng.integers(0, 90, rows)) * 10 * MINUTE,
            WEIGHT: rng.integers(1, 4, rows) * 1.0,
            "user": pa.array(users, pa.string()),
            "ad": rng.choice(["c", "bc"], rows),
        }
    )


def replayed(featurizer, log, refresh="0s", chunk=10**6):
    replay = Replay(featurizer, schedule(refresh, featurizer.history.lag))
    parts = [replay.transform(featurizer.keyed(log[part])) for part in chunks(len(log), chunk)]
    return np.vstack(parts), replay.finish()


def rate(rows):
    return (sum(r[WEIGHT] * r[LABEL] for r in rows) + 0.5) / (sum(r[WEIGHT] for r in rows) + 1)


def expected_rate(rows):
    clicks, shown = sum(r[WEIGHT] * r[LABEL] for r in rows), sum(r[WEIGHT] for r in rows)
    return (clicks + 2) / (shown + 2 / rate(rows))


def tagged(seed):
    """A log whose rows have up to three tags, in any of the places, and a featurizer for it."""
    log, rng, names = make_log(seed), np.random.default_rng(seed), value_columns("tags")
    tags = [rng.permutation([*"wxyz"])[: rng.integers(4)].tolist() for _ in range(len(log))]
    for place, name in enumerate(names):
        values = [own[place] if place < len(own) else None for own in tags]
        log = log.append_column(name, pa.array(values, pa.string()))
    roles = ROLES | dict.fromkeys(names, "key")
    featurizer = blank(roles=roles, list_entities=[["user", "tags"]])
    return log.append_column("tags", pa.array(tags)), featurizer


def named(featurizer, matrix, prefix):
    return matrix[:, [feature.name.startswith(prefix) for feature in featurizer.features]]
