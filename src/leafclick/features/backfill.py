"""The historical features of a whole log, from tasks that share no memory.

The result is what `Replay` gives, which takes one history through the log on one core. Here the log
is cut into *blocks* of rows (`blocks.py`) and the history into *shards* (`shards.py`). A counter
depends on one key's rows alone, so the counters are split by key into several shards. The effects
are one shard, because a row's update of each of its keys depends on all the others.

Each step is a list of tasks that read the files of the steps before:

1. `_deal_keys`, for each block, hashes its rows and deals their keys out to the shards.
2. `_count_totals`, once, goes through the log with the totals. That gives each row what the
   other components need: its `Outcomes` to learn from, and its `Viewpoints` to look back from.
3. `_replay`, for each shard, goes through the log and writes the shard's features.
4. `_save`, joins the shards' states into a saved featurizer, for each of two *snapshots*: the
   start of the test rows, and the end of the log.
5. `matrix`, for each block, puts the shards' features back in row order.

Steps 2 and 3 learn a *lesson* at a time: a block, or several if rows that share a time span them.
Learning runs ahead of featurizing, since a whole lesson is learnt as soon as any of its rows is
due. That leaks no label, because a row reads only the states before its own cutoff.
"""

import shutil
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from leafclick.compute import Pool
from leafclick.features import ties
from leafclick.features.blocks import Job, RowBlock, Snapshot
from leafclick.features.component import Component, Outcomes, Viewpoints
from leafclick.features.featurizer import LOOKUP_ROWS
from leafclick.features.history import History
from leafclick.features.keyed import KeyedRows
from leafclick.features.persistence import save_featurizer
from leafclick.features.refresh import Schedule, schedule
from leafclick.features.shards import Shard, ShardHistory, deal, gathered, partitioned, shards_of
from leafclick.features.vocabulary import RARE
from leafclick.logs.datasets.ingested import read_log, read_rows
from leafclick.schema import Array

COVERAGE_ROWS = 100_000  # validation rows, at most, on which to see how many a vocabulary knows


def partition_count(history: History, rows: int, pool: Pool) -> int:
    """Enough for every slot, and for a partition to fit in memory even if no key comes twice."""
    widest = max((c.state_width for c in history.components if c.independent_keys), default=0)
    most_bytes = rows * len(history.schema.entities) * widest * 8
    return max(pool.slots, -(-2 * most_bytes // pool.memory))  # twice, as a merge copies


def run(job: Job, pre_test_cutoffs: Schedule, saved: Path, pool: Pool) -> None:
    """Save each snapshot's featurizer in `saved`, and leave the files that `matrix` needs.

    `pre_test_cutoffs` are for the rows before the test rows, which get those of a served model.
    """
    covered = pool.map(partial(_deal_keys, job), job.blocks, "partitioning the keys")
    pool.map(partial(_count_totals, job), [pre_test_cutoffs], "totals")
    # A component that cannot be split, as the effects cannot, takes longest, so it starts first.
    components = sorted(
        job.featurizer.history.feature_components, key=lambda component: component.independent_keys
    )
    shards = [shard for component in components for shard in shards_of(component, job)]
    pool.map(partial(_replay, job), shards, "replaying the history")
    shutil.rmtree(job.folder / "inputs")

    coverage = (np.sum(covered, axis=0) / len(_coverage_rows(job))).round(3).tolist()
    snapshots = [block.snapshot for block in job.blocks if block.is_last]
    pool.map(partial(_save, job, coverage, saved), snapshots, "saving the history")
    for snapshot in snapshots:
        shutil.rmtree(job.folder / snapshot.name)


def _deal_keys(job: Job, block: RowBlock) -> Array:
    """Returns, for each vocabulary, how many of the block's `_coverage_rows` it knows."""
    featurizer = job.featurizer
    rows = featurizer.keyed(read_rows(job.log, block.rows))
    for name in ("times", "labels", "weights", "contexts"):
        job.save(f"inputs/{name}", block, getattr(rows, name))
    job.save("inputs/tie_breakers", block, featurizer.history.tie_breakers(rows))
    for component in job.featurizer.history.feature_components:
        for shard, keys, row_numbers in deal(component, component.keys(rows), job):
            job.save(f"inputs/{shard}/keys", block, keys)
            job.save(f"inputs/{shard}/rows", block, row_numbers)

    sampled = np.array(_coverage_rows(job)) - block.rows.start
    keys = rows.keys[sampled[(sampled >= 0) & (sampled < len(rows))]]
    codes = np.empty((len(keys), len(featurizer.vocabularies)), np.float32)
    featurizer.codes.write_codes(codes, keys)
    return (codes != RARE).sum(axis=0)


def _count_totals(job: Job, pre_test_cutoffs: Schedule) -> None:
    """Saves, for each row, its outcomes, its viewpoint, and two numbers: `turn`, its place in the
    order of learning, and `lessons_due`, how many lessons must be learnt before it is featurized.
    """
    empty = job.featurizer.history
    totals, test_cutoffs = empty.traffic.totals, schedule(empty.config.refresh, empty.lag)

    def teach(history: History, lesson: list[RowBlock]) -> tuple[Array, Outcomes]:
        times, labels, weights, contexts, tie_breakers = (
            np.concatenate([job.load(f"inputs/{name}", block) for block in lesson])
            for name in ("times", "labels", "weights", "contexts", "tie_breakers")
        )
        order = ties.in_order(times, tie_breakers)
        outcomes = history.traffic.outcomes(
            contexts[order], times[order], labels[order], weights[order]
        )
        turns, start = np.argsort(order), lesson[0].rows.start
        for block in lesson:
            own_turns = turns[block.rows.start - start : block.rows.stop - start]
            job.save("inputs/turns", block, own_turns)
            job.save("inputs/outcomes", block, np.array(outcomes.take(own_turns)))
        return totals.context_keys(contexts[order]), outcomes

    learner = ShardHistory(job, Shard(totals), teach)
    lesson_times = [lesson[0].first_time for lesson in job.lessons]
    before_test = sum(lesson[0].rows.start < job.split.test_start for lesson in job.lessons)
    for block in job.blocks:
        times, contexts = job.load("inputs/times", block), job.load("inputs/contexts", block)
        is_test = block.rows.start >= job.split.test_start
        cutoffs = test_cutoffs(times) if is_test else pre_test_cutoffs(times)
        lessons_due, deployed = np.searchsorted(lesson_times, cutoffs), None
        if is_test:  # these rows meet the first snapshot, which has learnt every earlier row
            lessons_due, deployed = np.maximum(lessons_due, before_test), job.blocks[0].snapshot
        views = []
        for rows in _runs(lessons_due, len(times)):
            history = learner.after(lessons_due[rows.start])
            views.append(_viewpoints(history, contexts[rows], times[rows], cutoffs[rows], deployed))
        job.save("inputs/viewpoints", block, np.hstack(views))
        job.save("inputs/lessons_due", block, lessons_due)
    learner.after(len(job.lessons))


def _viewpoints(
    history: History, contexts: Array, times: Array, cutoffs: Array, deployed: Snapshot | None
) -> Viewpoints:
    """Until its first refresh, a `deployed` model serves rows from what it was saved with."""
    if deployed and cutoffs[-1] <= deployed.as_of:
        history = replace(history, as_of=deployed.as_of, latest=deployed.latest)
        times, cutoffs = history.served(times)
    else:
        history = replace(history, as_of=int(cutoffs[-1]))
    return history.viewpoints(contexts, times, cutoffs)


def _replay(job: Job, shard: Shard) -> None:
    component = shard.component

    @lru_cache(2)  # a block is learnt and featurized at about the same time
    def dealt(number: int) -> tuple[Array, Array]:
        """The shard's keys in a block, and the row that each is from."""
        block = job.blocks[number]
        return job.load(f"inputs/{shard}/keys", block), job.load(f"inputs/{shard}/rows", block)

    def teach(history: History, lesson: list[RowBlock]) -> tuple[Array, Outcomes]:
        keys, outcomes, turns = [], [], []
        for block in lesson:
            own_keys, rows = dealt(block.number)
            keys.append(own_keys)
            outcomes.append(job.load("inputs/outcomes", block).take(rows, axis=1))
            turns.append(job.load("inputs/turns", block)[rows])
        order = np.argsort(np.concatenate(turns), kind="stable")
        return np.concatenate(keys)[order], Outcomes._make(np.hstack(outcomes).take(order, axis=1))

    learner = ShardHistory(job, shard, teach)
    for block in job.blocks:
        keys, rows = dealt(block.number)
        views = Viewpoints._make(job.load("inputs/viewpoints", block).take(rows, axis=1))
        lessons_due = job.load("inputs/lessons_due", block)[rows]
        out = np.empty((len(keys), _features_per_row(component)), np.float32)
        for part in _runs(lessons_due, LOOKUP_ROWS):
            history = learner.after(lessons_due[part.start])
            history.write_component(out[part], 0, component, keys[part], views.take(part))
            del history  # or its states would be held while the next ones are made
        job.save(f"features/{shard}", block, out)
    learner.after(len(job.lessons))


def _save(job: Job, coverage: list[float], saved: Path, snapshot: Snapshot) -> None:
    empty = job.featurizer
    fingerprints = [empty.history.latest_rows]
    for table in filter(len, read_log(job.log, snapshot.latest_rows)):
        fingerprints.append(empty.keyed(table).fingerprints())
    history = replace(
        gathered(job, snapshot.name),
        as_of=snapshot.as_of,
        latest=snapshot.latest,
        earliest_cutoff=snapshot.earliest_cutoff,
        latest_rows=np.concatenate(fingerprints),
    )
    vocabularies = [
        replace(vocabulary, coverage=share)
        for vocabulary, share in zip(empty.vocabularies, coverage, strict=True)
    ]
    featurizer = replace(empty, vocabularies=vocabularies, history=history)
    save_featurizer(featurizer, saved / snapshot.name)


def matrix(job: Job, block: RowBlock, rows: KeyedRows) -> Array:
    """The whole feature matrix of a block, which has these rows."""
    historical = []
    for component in job.featurizer.history.feature_components:
        shards = shards_of(component, job)
        if not component.independent_keys:
            historical.append(job.load(f"features/{shards[0]}", block))
            continue
        keys = component.keys(rows)
        by_key = np.empty((keys.size, _features_per_row(component)), np.float32)
        for shard, cells in zip(shards, partitioned(keys, job), strict=True):
            by_key[cells] = job.load(f"features/{shard}", block)
        historical.append(by_key.reshape(len(rows), -1))
    return job.featurizer.assemble(rows, historical)


def _features_per_row(component: Component) -> int:
    """For each row of a shard's keys."""
    if not component.independent_keys:
        return len(component.features)
    return len(component.features) // len(component.schema.entities)


def _runs(values: Array, longest: int) -> list[slice]:
    """Ranges over which the values do not change.

    >>> [(run.start, run.stop) for run in _runs(np.array([4, 4, 4, 9]), longest=2)]
    [(0, 2), (2, 3), (3, 4)]
    """
    changes = np.flatnonzero(np.diff(values)) + 1
    cuts = {*range(0, len(values), longest), *changes.tolist(), len(values)}
    return [slice(start, stop) for start, stop in pairwise(sorted(cuts))]


def _coverage_rows(job: Job) -> range:
    rows = range(job.split.rows)[job.split.validation]
    return rows[:: len(rows) // COVERAGE_ROWS + 1]
