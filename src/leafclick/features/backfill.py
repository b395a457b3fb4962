"""The historical features of a whole log, as `Replay` gives them, from tasks that share no memory.

1. `_count_totals` reads the labels in order, for each row's expected click rate and `Moments`.
2. `_shuffle` deals a block's keys out to the shards, each key with those values of its row.
3. `_replay` takes one shard through every block. The counters are partitioned by key. The entity
   effects are one shard, since each row's update depends on the weights of all of its fields.
4. `matrix` puts a block's features back in row order.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leafclick.compute import Pool, run_all
from leafclick.features.blocks import Block, Snapshot, Workspace
from leafclick.features.featurizer import BLOCK
from leafclick.features.history import History, Outcomes
from leafclick.features.keyed import KeyedRows
from leafclick.features.persistence import save_featurizer, save_pieces
from leafclick.features.refresh import Schedule, schedule
from leafclick.features.store import StateStore
from leafclick.features.vocabulary import RARE
from leafclick.logs.datasets.ingested import read_log, read_rows
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array

COVERAGE_ROWS = 100_000
# A (values, rows) array holds these. KNOWN is how many blocks to learn before featurizing the row.
OUTCOMES, MOMENTS, KNOWN = slice(0, 4), slice(4, 8), 8


class Shard(NamedTuple):
    store: str
    partition: int = 0

    def __str__(self) -> str:
        return f"{self.store}-{self.partition}"


def partition_count(history: History, rows: int, pool: Pool) -> int:
    """Enough for every slot, and for a partition to fit in memory even if no key comes twice."""
    keys = rows * len(history.schema.entities)
    most_bytes = keys * history.stores["counters"].base.states.shape[1] * 8
    return max(pool.slots, -(-2 * most_bytes // pool.memory)) if keys else 0


def run(work: Workspace, cutoffs: Schedule, saved: Path, pool: Pool) -> None:
    """Save each snapshot's featurizer, and leave in the workspace what `matrix` needs.

    `cutoffs` are for the rows before the test rows, which get those of a served model.
    """
    run_all(pool, "totals", partial(_count_totals, work, cutoffs))
    familiar = pool.map(partial(_shuffle, work), work.blocks, "partitioning the keys")
    pool.map(partial(_replay, work), _shards(work), "replaying the history")
    shutil.rmtree(work.folder / "inputs")
    coverage = (np.sum(familiar, axis=0) / len(_coverage_rows(work))).round(3).tolist()
    snapshots = [block.snapshot for block in work.blocks if block.is_last]
    pool.map(partial(_save, work, coverage, saved), snapshots, "saving the history")
    for snapshot in snapshots:
        shutil.rmtree(work.folder / snapshot.name)


def matrix(work: Workspace, block: Block, rows: KeyedRows) -> Array:
    history, groups = work.featurizer.history, []
    if work.partitions:
        keys = history.entity_keys(rows)
        counters = np.empty((keys.size, _width(history, "counters")), np.float32)
        for partition, cells in enumerate(_partitioned(keys, work.partitions)):
            counters[cells] = work.load(f"features/{Shard('counters', partition)}", block)
        groups.append(counters.reshape(len(rows), -1))
    if history.effect_width:
        groups.append(work.load(f"features/{Shard('effects')}", block))
    return work.featurizer.assemble(rows, *groups)


class _Learner:
    """One shard of the history. It learns block after block, and saves each snapshot it passes."""

    def __init__(
        self, work: Workspace, shard: Shard, learn: Callable[[History, Block, float], StateStore]
    ) -> None:
        self._work, self._shard, self._learn = work, shard, learn
        self._history, self._known = work.featurizer.history, 0

    def knowing(self, blocks: int) -> History:
        name = self._shard.store
        for block in self._work.blocks[self._known : blocks]:
            end = block.snapshot.end
            store = self._learn(self._history, block, min(block.first_time, end))
            self._history = replace(self._history, stores=self._history.stores | {name: store})
            self._known += 1
            if block.is_last:
                folder = self._work.folder / block.snapshot.name
                save_pieces(self._history.segment(name, end), *self._shard, folder)
        return self._history


def _count_totals(work: Workspace, early_cutoffs: Schedule) -> None:
    read, empty = lru_cache(2)(partial(_contexts, work)), work.featurizer.history
    test_cutoffs = schedule(empty.config.refresh, empty.lag)

    def learn(history: History, block: Block, end: float) -> StateStore:
        rows = read(block.number)
        store, expected = history.count_totals(rows, end)
        outcomes = Outcomes(rows.times, rows.labels, rows.weights, expected)
        work.save("inputs/outcomes", block, np.array(outcomes))
        return store

    learner = _Learner(work, Shard("totals"), learn)
    for block in work.blocks:
        rows, is_test = read(block.number), block.number >= work.before_test
        deployed = work.blocks[0].snapshot if is_test else None
        scheduled = (test_cutoffs if is_test else early_cutoffs)(rows.times)
        known = np.searchsorted(work.first_times, scheduled).clip(is_test * work.before_test)
        values = [
            _moments(learner.knowing(known[run.start]), rows[run], scheduled[run], deployed)
            for run in _runs(known)
        ]
        work.save("inputs/moments", block, np.vstack([np.hstack(values), known]))
    learner.knowing(len(work.blocks))


def _moments(history: History, rows: KeyedRows, cutoffs: Array, deployed: Snapshot | None) -> Array:
    """Until its first refresh, a `deployed` model serves rows from what it was saved with."""
    if deployed and cutoffs[-1] <= deployed.as_of:
        history = replace(history, as_of=deployed.as_of, latest=deployed.latest)
        at = history.moments(rows.contexts, *history.served(rows.times))
    else:
        at = replace(history, as_of=int(cutoffs[-1])).moments(rows.contexts, rows.times, cutoffs)
    return np.array([at.ends[:, 0], at.now, at.prior, at.offsets])


def _contexts(work: Workspace, number: int) -> KeyedRows:
    """A block's rows, with only what the totals need."""
    schema = work.featurizer.schema
    roles = {schema.position: "numeric"} if schema.position else {}
    columns = [LABEL, TIME, *roles] + [WEIGHT] * schema.weighted + [SLATE] * bool(schema.slate)
    table = read_rows(work.log, work.blocks[number].rows, columns)
    narrow = schema.model_copy(update={"roles": roles, "entities": ()})
    return KeyedRows.of(table, narrow, work.featurizer.top_position)


def _shuffle(work: Workspace, block: Block) -> Array:
    """Returns, for each vocabulary, how many of the block's validation rows it covers."""
    featurizer, history = work.featurizer, work.featurizer.history
    rows = featurizer.keyed(read_rows(work.log, block.rows))
    values = np.vstack([work.load(f"inputs/{name}", block) for name in ("outcomes", "moments")])

    def send(shard: Shard, keys: Array, values: Array) -> None:
        work.save(f"inputs/{shard}/keys", block, keys)
        work.save(f"inputs/{shard}/values", block, values)

    keys = history.entity_keys(rows)
    for partition, cells in enumerate(_partitioned(keys, work.partitions)):
        own = values.take(cells // keys.shape[1], axis=1)
        send(Shard("counters", partition), keys.reshape(-1, 1)[cells], own)
    if history.effect_width:
        send(Shard("effects"), history.effect_keys(rows), values)
    sampled = np.array(_coverage_rows(work)) - block.rows.start
    keys = rows.keys[sampled[(sampled >= 0) & (sampled < len(rows))]]
    featurizer.codes.write_codes(codes := np.empty(keys.shape, np.float32), keys)
    return (codes != RARE).sum(axis=0)


def _replay(work: Workspace, shard: Shard) -> None:
    steps = {
        "counters": (History.count, History.write_counters),
        "effects": (History.learn, History.write_effects),
    }
    update, write = steps[shard.store]

    @lru_cache(2)
    def read(number: int) -> list[Array]:
        block = work.blocks[number]
        return [work.load(f"inputs/{shard}/{name}", block) for name in ("keys", "values")]

    def learn(history: History, block: Block, end: float) -> StateStore:
        keys, values = read(block.number)
        return update(history, keys, Outcomes(*values[OUTCOMES]), end)

    learner, width = _Learner(work, shard, learn), _width(work.featurizer.history, shard.store)
    for block in work.blocks:
        keys, values = read(block.number)
        out = np.empty((len(keys), width), np.float32)
        for part in _runs(values[KNOWN], BLOCK):
            history = learner.knowing(int(values[KNOWN, part.start]))
            write(history, out[part], 0, keys[part], history.moments_from(*values[MOMENTS, part]))
            del history  # or its store would outlive the next one's making
        work.save(f"features/{shard}", block, out)
    learner.knowing(len(work.blocks))


def _save(work: Workspace, coverage: list[float], saved: Path, snapshot: Snapshot) -> None:
    empty = work.featurizer
    prints = [
        empty.keyed(table).fingerprints()
        for table in read_log(work.log, snapshot.latest_rows)
        if len(table)
    ]
    latest_rows = np.concatenate([empty.history.latest_rows, *prints])
    history = replace(
        empty.history, as_of=snapshot.as_of, latest=snapshot.latest, latest_rows=latest_rows
    )
    covered = [replace(v, coverage=c) for v, c in zip(empty.vocabularies, coverage, strict=True)]
    featurizer = replace(empty, vocabularies=covered, history=history)
    save_featurizer(featurizer, saved / snapshot.name, pieces=work.folder / snapshot.name)


def _shards(work: Workspace) -> list[Shard]:
    """The effects take longest, so they are first."""
    effects = [Shard("effects")] if work.featurizer.history.effect_width else []
    return effects + [Shard("counters", partition) for partition in range(work.partitions)]


def _width(history: History, store: str) -> int:
    """How many features a shard gives for each row of its keys."""
    if store == "effects":
        return history.effect_width
    return (len(history.features) - history.effect_width) // len(history.schema.entities)


def _partitioned(keys: Array, count: int) -> list[Array]:
    """Each partition's places in the flattened keys. A partition is a range of hashes."""
    owners = ((keys.ravel() >> 32) * count >> 32).astype(np.min_scalar_type(count))
    order = np.argsort(owners, kind="stable")
    return np.split(order, np.searchsorted(owners[order], np.arange(count)))[1:]


def _runs(values: Array, longest: int = 1 << 30) -> list[slice]:
    """Ranges over which the values do not change."""
    cuts = {*range(0, len(values), longest), *(np.flatnonzero(np.diff(values)) + 1), len(values)}
    return [slice(*pair) for pair in pairwise(sorted(cuts))]


def _coverage_rows(work: Workspace) -> range:
    rows = range(work.split.rows)[work.split.validation]
    return rows[:: len(rows) // COVERAGE_ROWS + 1]
