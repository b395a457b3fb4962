"""A run that grows while the live trainer works. Tracking never holds up training."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leafclick.records import Run
from leafclick.tracking.publish import log_metrics, start_run
from leafclick.tracking.store import Store, open_store

log = logging.getLogger(__name__)

_BACKLOG = 10_000  # reports kept while MLflow is down; the oldest go first
_MAX_BACKOFF = 10.0  # seconds
_TIMEOUT = 30  # seconds for a request, and for the last reports when the trainer ends


@contextmanager
def live_run(project: Path, run: Run) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yield a function that queues metrics at a step, for a background thread to log."""
    # MLflow's own retries take minutes, and would sleep through the server's return.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(_TIMEOUT))
    sender, status = _Sender(project, run), "FAILED"
    sender.start()
    try:
        yield sender.report
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        sender.close(status)


class _Sender(threading.Thread):
    def __init__(self, project: Path, run: Run) -> None:
        super().__init__(name="mlflow", daemon=True)
        self._project, self._run = project, run
        self._reports: deque[tuple[int, dict[str, float]]] = deque(maxlen=_BACKLOG)
        self._points: list[tuple[str, int, float]] = []  # taken from the reports, not yet logged
        self._opened: tuple[Store, str] | None = None
        self._reported, self._closing = threading.Event(), threading.Event()
        self._status, self._closed = "RUNNING", False

    def report(self, step: int, metrics: dict[str, float]) -> None:
        self._reports.append((step, metrics))
        self._reported.set()

    def close(self, status: str) -> None:
        self._status = status
        self._closing.set()
        self._reported.set()
        self.join(_TIMEOUT)
        if not self._closed:
            log.warning("MLflow did not get the trainer's last metrics. The models are unaffected.")

    def run(self) -> None:
        backoff = 0.0
        while True:
            self._reported.clear()
            last = self._closing.is_set()
            try:
                self._send(last)
            except Exception as error:  # of HTTP, SQL or the disk, whichever the store uses
                if not backoff:
                    log.warning("Training goes on, and its metrics wait for MLflow: %s", error)
                if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
                    self._opened = None  # the server came back without our run
                backoff = min(2 * backoff or 0.5, _MAX_BACKOFF)
            else:
                if backoff:
                    log.info("MLflow is back, and has the metrics that waited.")
                backoff = 0.0
            if last:
                return
            self._closing.wait(backoff) if backoff else self._reported.wait()

    def _send(self, last: bool) -> None:
        if self._opened is None:
            # The project's lock is held only to begin, so that the pipeline can publish meanwhile.
            with open_store(self._project) as store:
                self._opened = store, start_run(store, self._run)
        store, run_id = self._opened
        while self._points or self._reports:
            while self._reports and len(self._points) < 500:
                step, metrics = self._reports.popleft()
                self._points += [(name, step, value) for name, value in metrics.items()]
            log_metrics(store, run_id, self._points)
            self._points = []
        if last:
            store.client.set_terminated(run_id, self._status)
            self._closed = True
