"""Prometheus metrics, summed over the workers. No label holds text from a request.

Each worker counts in files of the folder PROMETHEUS_MULTIPROC_DIR. That variable must be set
before Prometheus's client is imported.
"""

import os
import time
from collections import Counter as Tally
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leafclick.model.model import Model
from leafclick.serving.current import versions_in_service
from leafclick.serving.events import DropReason
from leafclick.serving.routes import ROUTES
from leafclick.storage import reserve

BUCKETS = (0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.125, 0.25, 1, 4)
OTHER = "other"  # the label of every path that is not in `ROUTES`
PATHS = frozenset(route.path for route in ROUTES)


class Metrics:
    def __init__(self, shared: Path) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"leafclick_{name}", meaning, labels, registry=None)

        self.errors = counter("errors", "Requests that were refused or failed.", "route", "status")
        self.clicks = counter("clicks", "Clicks reported, by what became of them.", "outcome")
        self.dropped = counter("dropped_events", "Impressions and clicks not logged.", "reason")
        self.missing = counter("missing_side_keys", "Rows that a side table lacks.", "table")
        self.warnings = counter("warnings", "Warnings about requests, logged or not.")
        self.failed_loads = counter("failed_loads", "New versions that did not load.")
        seconds = Histogram(
            "leafclick_request_seconds",
            "The time from a request's headers to its answer.",
            ["route"],
            buckets=BUCKETS,
            registry=None,
        )
        self.seconds = {route: seconds.labels(route) for route in (*PATHS, OTHER)}
        # These start at 0, so that an alert sees their first rise.
        for route in PATHS:
            self.errors.labels(route, 500)
        for reason in get_args(DropReason):
            self.dropped.labels(reason)
        # The client's files are sparse, and on a full disk a new series would kill the worker.
        for path in shared.glob(f"*_{os.getpid()}.db"):
            with path.open("r+b") as file:
                reserve(file)
        self._registry = CollectorRegistry()
        MultiProcessCollector(self._registry)
        self._registry.register(_Versions(shared))

    def count_missing_keys(self, model: Model) -> None:
        """Those of the rows that the model has scored since the last call."""
        for table, rows in model.missing_keys.take().items():
            if rows:
                self.missing.labels(table).inc(rows)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class Measured:
    """Middleware that times every request, and counts the errors."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._errors, self._seconds = app, metrics.errors, metrics.seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500  # unless an answer is sent

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            route = scope["path"] if scope["path"] in PATHS else OTHER
            self._seconds[route].observe(time.perf_counter() - started)
            if status >= 400:
                self._errors.labels(route, status).inc()


class _Versions(Collector):
    """Read at each scrape. The client's own gauges would keep a series for every past version."""

    def __init__(self, shared: Path) -> None:
        self._shared = shared

    def collect(self) -> Iterator[GaugeMetricFamily]:
        versions, now = versions_in_service(self._shared), time.time()
        workers = GaugeMetricFamily(
            "leafclick_model_version", "The workers that serve each version.", labels=["version"]
        )
        for name, count in Tally(version.name for version in versions).items():
            workers.add_metric([name], count)
        yield workers
        if versions:
            yield GaugeMetricFamily(
                "leafclick_model_age_seconds",
                "The time since the oldest version in service was written.",
                now - min(version.written for version in versions),
            )
        if moments := [version.as_of for version in versions if version.as_of is not None]:
            yield GaugeMetricFamily(
                "leafclick_history_age_seconds",
                "The time since the last row that it has learnt.",
                now - min(moments),
            )
