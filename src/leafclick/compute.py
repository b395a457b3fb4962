"""How much of the machine to use. Only `distributed_fit` changes a result.

Work runs in threads: LightGBM and our kernels release the GIL, and threads share the data. A task
that runs beside others gets its share of the cores, so nested work never oversubscribes them.
"""

import logging
import math
import operator
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from pydantic import ByteSize, Field, PositiveInt, model_validator

from leafclick.schema import Frozen

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
LEAST_MEMORY = 5 * 10**8


class ComputeConfig(Frozen, frozen=True):
    cores: PositiveInt | None = None
    memory: ByteSize = Field(ByteSize(4 * 10**9), ge=LEAST_MEMORY)
    scheduler: str | None = None
    distributed_fit: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.distributed_fit and not self.scheduler:
            raise ValueError("distributed_fit needs the address of a Dask scheduler in scheduler")
        return self


class _Limits(NamedTuple):
    cores: int | None = None
    memory: int = int(ComputeConfig().memory)
    nested: bool = False  # whether this is a task of `parallel_map`


_limits = ContextVar("limits", default=_Limits())  # noqa: B039


@contextmanager
def limited(cores: int | None = None, memory: int | None = None) -> Iterator[None]:
    """Limit the work done inside this block. Other threads keep their own limits."""
    outer = _limits.get()
    token = _limits.set(outer._replace(cores=cores or outer.cores, memory=memory or outer.memory))
    try:
        yield
    finally:
        _limits.reset(token)


def memory() -> int:
    return _limits.get().memory


def threads() -> int:
    """The cores that the calling task may use."""
    return _limits.get().cores or _cores()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return math.ceil(min(len(os.sched_getaffinity(0)), _cpu_quota()))
    return os.cpu_count() or 1


@cache
def _cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that a container or a service is allowed. It sees all the host's."""
    mount, quotas = root / "sys/fs/cgroup", [math.inf]
    sources = [[mount / "cpu" / f"cpu.cfs_{part}_us" for part in ("quota", "period")]]  # cgroup v1
    with suppress(OSError):
        for group in re.findall(r"^0::/(.*)", (root / "proc/self/cgroup").read_text(), re.M):
            sources += [[mount / level / "cpu.max"] for level in (group, *Path(group).parents)]
    for files in sources:
        with suppress(OSError, ValueError):  # no such file, or the quota "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)


def parallel_map(
    task: Callable[[Item], Result], items: Iterable[Item], progress: str | None = None
) -> list[Result]:
    """Run `task` on every item and return the results in order, logging `progress` if given."""
    items = list(items)
    cores = threads()
    workers = min(cores, len(items))
    progress = None if _limits.get().nested else progress  # only the outermost work reports
    if workers <= 1:
        return collect(map(task, items), len(items), progress)
    share = _Limits(cores // workers, memory(), nested=True)
    pool = ThreadPoolExecutor(workers, initializer=_limits.set, initargs=(share,))
    try:
        return collect(pool.map(task, items), len(items), progress)
    finally:
        pool.shutdown(cancel_futures=True)


class Pool(Protocol):
    """Where tasks that exchange their data through files run: `Threads`, or a Dask `Cluster`.

    A task may run twice, as it does when a worker dies, and its paths must be absolute.
    """

    @property
    def slots(self) -> int:
        """How many tasks run at once."""

    @property
    def memory(self) -> int:
        """The bytes that each of those may use."""

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]: ...


class Threads:
    """This machine's threads, among which the memory is divided."""

    @property
    def slots(self) -> int:
        return max(1, min(threads(), memory() // 10**9))

    @property
    def memory(self) -> int:
        return memory() // self.slots

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]:
        at_once = max(1, min(self.slots, len(items)))
        share = threads() // at_once, memory() // at_once

        def run(item: Item) -> Result:
            with limited(*share):
                return task(item)

        with limited(at_once):
            return parallel_map(run, items, progress)


THREADS = Threads()


def run_all(pool: Pool, progress: str, *tasks: Callable[[], Any]) -> list[Any]:
    """Run different tasks beside each other. The first ones start first."""
    return pool.map(operator.call, tasks, progress)


def prefetch(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, but a spare core makes the next result while the caller uses this one."""
    if threads() == 1 or len(items) <= 1:
        yield from map(task, items)
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(task, items[0])
        for item in items[1:]:
            ready, coming = coming, pool.submit(task, item)
            yield ready.result()
        yield coming.result()


def collect(results: Iterable[Result], total: int, progress: str | None) -> list[Result]:
    """Gather results as they come, logging `progress` if they are slow to."""
    done, step = [], Progress(progress or "", f"of {total:,}")
    for result in results:
        done.append(result)
        if progress and len(done) < total:
            step()
    return done


class Progress:
    """Counts the steps of some work, and logs the count now and then. Quick work says nothing."""

    SECONDS = 10

    def __init__(self, what: str, limit: str) -> None:
        self.what, self.limit, self.steps, self.last = what, limit, 0, time.monotonic()

    def __call__(self) -> None:
        self.steps += 1
        if time.monotonic() - self.last > self.SECONDS:
            self.last = time.monotonic()
            log.info("  %s: %s %s", self.what, f"{self.steps:,}", self.limit)
