"""A checked connection to a Dask cluster, and jobs on its workers."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from leafclick import compute
from leafclick.compute import ComputeConfig, Item, Pool, Result
from leafclick.schema import InputError
from leafclick.storage import code_digest

log = logging.getLogger(__name__)

SCHEDULER_SECONDS = 5
WORKER_SECONDS = 30
USABLE = 0.5  # of a worker's memory limit. Dask pauses a worker at 0.8, libraries included.


class _Watchdog(threading.Thread):
    """Dask waits for ever for workers that are gone. Closing the client ends every such wait."""

    def __init__(self, client: Any, address: str) -> None:
        super().__init__(name="dask-watchdog", daemon=True)
        self.client, self.address, self.done = client, address, threading.Event()
        self.essential: set[str] = set()  # workers whose work no other can take over
        self.fault: str | None = None
        self._none_since: float | None = None

    def run(self) -> None:
        while not self.done.wait(0.5):
            if self.check():
                with suppress(Exception):
                    self.client.close()
                return

    def check(self) -> str | None:
        """What has made the work impossible, if anything."""
        self.fault = self.fault or self._find_fault()
        return self.fault

    def _find_fault(self) -> str | None:
        try:
            workers = set(self.client.nthreads(callback_timeout=WORKER_SECONDS))
        except Exception:  # its type depends on how far the client has got in giving up
            return f"The Dask scheduler at {self.address} has stopped answering. Start it again"
        if lost := self.essential - workers:
            return f"The Dask worker {min(lost)} died while it was growing trees. Restart it"
        if workers:
            self._none_since = None
        elif self._none_since is None:
            log.warning("Every Dask worker has died; waiting %g s for another.", WORKER_SECONDS)
            self._none_since = time.monotonic()
        elif time.monotonic() - self._none_since > WORKER_SECONDS:
            return f"Every Dask worker has died. Start one with `dask worker {self.address}`"
        return None


@dataclass(frozen=True)
class Cluster:
    client: Any
    limits: ComputeConfig
    _watchdog: _Watchdog

    @property
    def slots(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    @property
    def memory(self) -> int:
        return int(self.limits.memory)

    @contextmanager
    def needing_every_worker(self) -> Iterator[None]:
        """For work that Dask cannot move: give up as soon as one of the workers dies."""
        self._watchdog.essential = set(self.client.nthreads())
        yield
        self._watchdog.essential = set()

    def submit(self, task: Callable[..., object], *arguments: object, **options: object) -> Any:
        return self.client.submit(
            _on_one_core, self.limits, task, *arguments, pure=False, **options
        )

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]:
        """Like `parallel_map`. When a worker dies, Dask runs its items again on another."""
        futures = deque(self.submit(task, item, priority=-k) for k, item in enumerate(items))
        # A future is dropped once it is read. Otherwise the death of its worker would run its
        # task again, while later tasks read what it wrote.
        results = (futures.popleft().result() for _ in items)
        try:
            return compute.collect(results, len(items), progress)
        finally:
            futures.clear()  # after a failure, this cancels the rest


@contextmanager
def open_pool(limits: ComputeConfig, *shared: Path) -> Iterator[Pool]:
    """The cluster if a scheduler is named, with tasks sized to fit its smallest worker."""
    if not limits.scheduler:
        yield compute.THREADS
        return
    with connect(limits, *shared) as cluster:
        offered = cluster.client.run(_memory_per_thread, on_error="ignore").values()
        memory = max(min([limits.memory, *filter(None, offered)]), compute.LEAST_MEMORY)
        yield replace(cluster, limits=limits.model_copy(update={"memory": memory}))


@contextmanager
def connect(limits: ComputeConfig, *shared: Path) -> Iterator[Cluster]:
    """Reach the scheduler, and check that its workers have our code and can see `shared`."""
    with _quiet(), _client(str(limits.scheduler)) as client:
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler has no workers. Start one: dask worker {limits.scheduler}"
            ) from None
        with _watched(client, str(limits.scheduler)) as watchdog:
            for worker, found in client.run(_inspect, shared, on_error="return").items():
                _check(worker, found)
            yield Cluster(client, limits, watchdog)


@contextmanager
def _watched(client: Any, address: str) -> Iterator[_Watchdog]:
    """Turn the failure of the cluster into one message."""
    from distributed import KilledWorker

    watchdog = _Watchdog(client, address)
    watchdog.start()
    try:
        yield watchdog
    except KilledWorker:
        raise InputError(
            "One task has killed several Dask workers, probably for lack of memory. Give them "
            "more memory or fewer threads, and run this again."
        ) from None
    except Exception:
        if fault := watchdog.check():
            raise InputError(f"{fault}, and run this again.") from None
        raise
    finally:
        watchdog.done.set()


@contextmanager
def _quiet() -> Iterator[None]:
    """The client logs a traceback for each call that a dead scheduler fails."""
    loggers = [logging.getLogger(name) for name in ("distributed.client", "distributed.core")]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "compute.scheduler needs Dask. Install leafclick's `dask` extra."
        ) from None
    try:
        return Client(address, timeout=SCHEDULER_SECONDS)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or set "
            "compute.scheduler to null in params.yaml."
        ) from None


def _on_one_core(limits: ComputeConfig, task: Callable[..., Result], *arguments: object) -> Result:
    """Each of a worker's threads runs a task of its own."""
    _one_blas_thread()
    with compute.limited(1, limits.memory):
        return task(*arguments)


@lru_cache(maxsize=1)
def _one_blas_thread() -> None:
    threadpool_limits(1, "blas")  # threaded BLAS would change the order of sums


def _memory_per_thread(dask_worker: Any) -> int:
    """Zero if the worker has no limit."""
    return int(USABLE * (dask_worker.memory_manager.memory_limit or 0) / dask_worker.state.nthreads)


def _inspect(shared: Sequence[Path]) -> tuple[str, Path | None]:
    return code_digest(), next((path for path in shared if not path.exists()), None)


def _check(worker: str, found: tuple[str, Path | None] | Exception) -> None:
    if isinstance(found, OSError):  # it has just died, and will get no work
        return
    if isinstance(found, Exception) or found[0] != code_digest():
        raise InputError(
            f"The Dask worker {worker} lacks this version of leafclick. Install it there, and "
            "restart the worker."
        )
    if found[1]:
        raise InputError(
            f"The Dask worker {worker} cannot see {found[1]}. Workers need the project's folder "
            "and the log on shared storage, at the same paths."
        )
