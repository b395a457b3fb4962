"""A checked connection to a Dask cluster, and jobs on its workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from leafclick import compute
from leafclick.compute import ComputeConfig, Item, Result
from leafclick.schema import InputError
from leafclick.storage import code_digest

SCHEDULER_SECONDS = 5
WORKER_SECONDS = 30


@dataclass(frozen=True)
class Cluster:
    client: Any
    limits: ComputeConfig

    def submit(self, task: Callable[..., object], *arguments: object, **options: object) -> Any:
        return self.client.submit(
            _on_one_core, self.limits, task, *arguments, pure=False, **options
        )

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], progress: str
    ) -> list[Result]:
        """Like `parallel_map`. When a worker dies, Dask runs its items again on another."""
        futures = [self.submit(task, item, priority=-k) for k, item in enumerate(items)]
        return compute.collect((future.result() for future in futures), len(futures), progress)


@contextmanager
def connect(limits: ComputeConfig, shared: Path | None = None) -> Iterator[Cluster]:
    """Reach the scheduler, and check that its workers have our code and can see `shared`."""
    with _client(str(limits.scheduler)) as client:
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler has no workers. Start one: dask worker {limits.scheduler}"
            ) from None
        for worker, found in client.run(_inspect, shared, on_error="return").items():
            _check(worker, found, shared)
        yield Cluster(client, limits)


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


def _inspect(shared: Path | None) -> tuple[str, bool]:
    return code_digest(), shared is None or shared.exists()


def _check(worker: str, found: tuple[str, bool] | Exception, shared: Path | None) -> None:
    if isinstance(found, OSError):  # it has just died, and will get no work
        return
    if isinstance(found, Exception) or found[0] != code_digest():
        raise InputError(
            f"The Dask worker {worker} lacks this version of leafclick. Install it there, and "
            "restart the worker."
        )
    if not found[1]:
        raise InputError(
            f"The Dask worker {worker} cannot see {shared}. Workers need the project's folder on "
            "shared storage, at the same path."
        )
