"""A lock on a registered model, for processes that share nothing but the registry.

MLflow cannot move an alias on condition that it has not moved. So a process first writes a claim,
as a tag of its own, and then reads all the claims. Of two that do so at once, at least one sees the
other's. One that sees another's withdraws, and tries again after a random pause.
"""

import logging
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlflow.exceptions import MlflowException

from leafclick.tracking import tags
from leafclick.tracking.store import Store

log = logging.getLogger(__name__)
PREFIX = "leafclick.claim."
LEASE = 90.0  # seconds; a holder makes a few requests, which each give up within ten


@contextmanager
def locked(store: Store, name: str) -> Iterator[None]:
    first_seen: dict[str, float] = {}
    while True:
        with _claim(store, name) as own:
            if not _live_rivals(store, name, own, first_seen):
                yield
                return
        time.sleep(random.uniform(0.05, 0.5))


@contextmanager
def _claim(store: Store, name: str) -> Iterator[str]:
    key = PREFIX + uuid.uuid4().hex
    store.client.set_registered_model_tag(name, key, tags.process())
    try:
        yield key
    finally:
        _withdraw(store, name, key)


def _live_rivals(store: Store, name: str, own: str, first_seen: dict[str, float]) -> list[str]:
    """The other claims, once those of killed processes are cleared.

    A claim's age is how long we have seen it for, so the machines' clocks need not agree.
    """
    rivals, now = [], time.monotonic()
    for key, process in store.client.get_registered_model(name).tags.items():
        if not key.startswith(PREFIX) or key == own:
            continue
        if not first_seen:
            log.info("Waiting for the process %s, which is moving the champion.", process)
        if tags.has_died(process) or now - first_seen.setdefault(key, now) > LEASE:
            _withdraw(store, name, key)
        else:
            rivals.append(key)
    return rivals


def _withdraw(store: Store, name: str, key: str) -> None:
    with suppress(MlflowException):  # one that stays is cleared by the next process
        store.client.delete_registered_model_tag(name, key)
