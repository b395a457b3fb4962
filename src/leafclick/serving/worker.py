"""One process of the server: its model, its metrics and its events, from start to shutdown."""

import gc
import multiprocessing
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette

from leafclick.model.model import Model
from leafclick.serving.app import make_app
from leafclick.serving.current import Current
from leafclick.serving.events import EventQueue
from leafclick.serving.metrics import Metrics
from leafclick.serving.notices import log_python_warnings
from leafclick.serving.ranking import Ranker
from leafclick.serving.settings import Settings
from leafclick.serving.warm_up import warm_up

# Each kernel of a request releases the interpreter, and waits this long to get it back from a
# thread that is loading a version. At Python's 5 ms, those waits add up to a tenth of a second.
SWITCH_INTERVAL = 0.0002


def start_worker(settings: Settings, shared: Path) -> Starlette:
    """Load the model and warm it up. The application that is returned can score at full speed."""
    gc.freeze()  # what the imports made, so that later collections are short
    sys.setswitchinterval(SWITCH_INTERVAL)
    metrics = Metrics(shared)
    log_python_warnings(metrics.warnings.inc)
    events = _events(settings, metrics)

    def prepare(model: Model, version: str) -> Ranker:
        ranker = Ranker(model, settings.explore, events, version)
        warm_up(model)
        for table in model.missing_keys.take():  # which discards the warm-up's count
            metrics.missing.labels(table).inc(0)
        return ranker

    current = Current(settings.folder, shared, prepare, on_failure=metrics.failed_loads.inc)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        stop = threading.Event()
        follower = threading.Thread(target=current.follow, args=[stop])
        follower.start()
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        try:
            yield
        finally:  # the last request has been answered
            stop.set()
            if events:
                events.close()
            follower.join()

    return make_app(current, metrics, settings.token, lifespan)


def _events(settings: Settings, metrics: Metrics) -> EventQueue | None:
    def count(reason: str, events: int) -> None:
        metrics.dropped.labels(reason).inc(events)

    if settings.redis:
        from leafclick.serving.redis_sink import RedisSink  # which needs the extra `stream`

        return EventQueue(RedisSink(settings.redis, settings.name), on_drop=count)
    if settings.log:
        from leafclick.serving.file_sink import FileSink

        return EventQueue(FileSink(settings.folder), on_drop=count)
    return None


def _stop_with_parent() -> None:
    """If the supervisor is killed, its workers must not keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
