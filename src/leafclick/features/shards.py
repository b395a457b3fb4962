"""A shard: the part of the history that one task of the backfill takes through the whole log."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leafclick.features.blocks import Job, RowBlock
from leafclick.features.component import Component, Outcomes
from leafclick.features.history import History
from leafclick.features.states import StateTable
from leafclick.features.store import StateStore, Tier
from leafclick.schema import Array
from leafclick.storage import chunks

MOST_KEYS = 1 << 21  # to learn in one step

# Given the history so far and a lesson's blocks: the shard's keys and their outcomes, in the order
# in which to learn them.
Teacher = Callable[[History, list[RowBlock]], tuple[Array, Outcomes]]


class Shard(NamedTuple):
    """A whole component or, if its keys are independent, those in one range of hashes."""

    component: Component
    partition: int = 0

    def __str__(self) -> str:
        return f"{self.component.name}-{self.partition}"


def shards_of(component: Component, job: Job) -> list[Shard]:
    partitions = job.partitions if component.independent_keys else 1
    return [Shard(component, partition) for partition in range(partitions)]


def deal(component: Component, keys: Array, job: Job) -> Iterator[tuple[Shard, Array, Array]]:
    """Deal a block's (rows, fields) keys out: each shard, its keys, and the row of each of those.

    An independent key becomes a row of its own.
    """
    if not component.independent_keys:
        yield Shard(component), keys, np.arange(len(keys), dtype=np.int32)
        return
    for shard, cells in zip(shards_of(component, job), partitioned(keys, job), strict=True):
        yield shard, keys.reshape(-1, 1)[cells], (cells // keys.shape[1]).astype(np.int32)


def partitioned(keys: Array, job: Job) -> list[Array]:
    """For each partition, the indices of its keys in `keys.ravel()`."""
    owners = (keys.ravel() >> 32) * job.partitions >> 32
    owners = owners.astype(np.min_scalar_type(job.partitions))  # which sorts fastest
    order = np.argsort(owners, kind="stable")
    return np.split(order, np.searchsorted(owners[order], np.arange(1, job.partitions)))


class ShardHistory:
    """A history in which only one shard learns. It goes through the job's lessons on request, and
    saves its states at each snapshot that it passes."""

    def __init__(self, job: Job, shard: Shard, teacher: Teacher) -> None:
        self._job, self._shard, self._teacher = job, shard, teacher
        self._history, self._lessons = job.featurizer.history, 0

    def after(self, lessons: int) -> History:
        """Having learnt at least this many lessons."""
        for lesson in self._job.lessons[self._lessons : lessons]:
            self._learn(lesson)
            self._lessons += 1
        return self._history

    def _learn(self, lesson: list[RowBlock]) -> None:
        component, snapshot = self._shard.component, lesson[0].snapshot
        # A lesson is learnt when a row's cutoff first passes its start. Rows come in time order,
        # so no later one looks from an earlier viewpoint, though the saved history's users may.
        earliest_end = min(lesson[0].first_time, snapshot.earliest_end)
        keys, outcomes = self._teacher(self._history, lesson)
        for part in chunks(len(keys), MOST_KEYS // keys.shape[1]):
            self._history = self._history.taught(
                component, keys[part], outcomes.take(part), earliest_end
            )
        if lesson[-1].is_last:
            parts = self._history.stores[component.name].parts(
                component.limits(snapshot.earliest_end)
            )
            _save_states(parts, self._job.folder / snapshot.name / str(self._shard))


def gathered(job: Job, snapshot: str) -> History:
    """The history that all shards had at a snapshot. Its states stay in their files."""
    history, stores = job.featurizer.history, {}
    for component in history.components:
        folders = (job.folder / snapshot / str(shard) for shard in shards_of(component, job))
        tiers = tuple(Tier(_map_states(folder, component.state_width)) for folder in folders)
        stores[component.name] = StateStore(component.state_width, tiers)
    return replace(history, stores=stores)


def _save_states(parts: Iterator[StateTable], folder: Path) -> None:
    """Write the arrays of one table, without holding more than a part of it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "keys").open("wb") as keys,
        (folder / "starts").open("wb") as starts,
        (folder / "states").open("wb") as states,
    ):
        written = 0
        for part in parts:
            keys.write(part.keys.data)
            starts.write((written + part.starts[:-1]).data)
            states.write(part.states.ravel().data)
            written += part.size
        starts.write(np.int64(written).tobytes())


def _map_states(folder: Path, width: int) -> StateTable:
    if not (folder / "keys").stat().st_size:  # an empty file cannot be mapped
        return StateTable.empty(width)
    return StateTable(
        keys=np.asarray(np.memmap(folder / "keys", np.uint64, "c")),
        starts=np.asarray(np.memmap(folder / "starts", np.int64, "c")),
        states=np.asarray(np.memmap(folder / "states", np.float64, "c")).reshape(-1, width),
    )
