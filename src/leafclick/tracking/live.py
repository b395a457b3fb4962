"""A run that grows while the live trainer works."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.exceptions import MlflowException

from leafclick.records import Run
from leafclick.tracking.publish import FORMAT, log_metrics, start_run
from leafclick.tracking.store import open_store

log = logging.getLogger(__name__)


@contextmanager
def live_run(project: Path, run: Run) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yield a function that logs metrics at a step. The project's lock is held only to begin, so
    that the pipeline can publish meanwhile."""
    with open_store(project) as store:
        run_id = start_run(store, run, {"leafclick.format": FORMAT})

    def report(step: int, metrics: dict[str, float]) -> None:
        with _carrying_on():
            log_metrics(store, run_id, [(name, step, value) for name, value in metrics.items()])

    status = "FAILED"
    try:
        yield report
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        with _carrying_on():
            store.client.set_terminated(run_id, status)


@contextmanager
def _carrying_on() -> Iterator[None]:
    """Lost metrics are no reason to let the model go stale."""
    try:
        yield
    except MlflowException as error:
        log.warning("MLflow refused the trainer's metrics (%s); it goes on.", error.error_code)
