"""A server's log, in which a fault of every request is a line now and then."""

import hashlib
import logging
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

log = logging.getLogger(__name__)
QUIET_FOR = 600.0  # seconds
MOST_KINDS = 20  # of warning in that time
_is_unlogged = ContextVar("is_unlogged", default=False)


class Throttle(logging.Filter):
    """Pass one warning of each kind in a period. Its first words tell its kind, whatever values
    and counts follow them."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: set[tuple[str, ...]] = set()
        self._period_ends = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        if time.monotonic() > self._period_ends:
            self._kinds, self._period_ends = set(), time.monotonic() + QUIET_FOR
        text = record.getMessage().removeprefix("warning: ")[:100]
        kind = tuple(re.findall(r"[^\W\d]+", text)[:3])
        if kind in self._kinds or len(self._kinds) >= MOST_KINDS:
            return False
        self._kinds.add(kind)
        return True


def log_to_stderr() -> None:
    """Our messages and uvicorn's complaints, each with its time."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    handler.addFilter(Throttle())
    for name, level in (("leafclick", logging.INFO), ("uvicorn", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)


def log_python_warnings(count: Callable[[], None]) -> None:
    """By default Python remembers each distinct text, and requests can vary those without end."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if not _is_unlogged.get():
            count()
            log.warning("warning: %s", message)

    warnings.simplefilter("always", UserWarning)
    warnings.simplefilter("always", RuntimeWarning)
    warnings.showwarning = show


@contextmanager
def unlogged_warnings() -> Iterator[None]:
    """For this thread alone. `warnings.catch_warnings` would silence the requests' thread too."""
    before = _is_unlogged.set(True)
    try:
        yield
    finally:
        _is_unlogged.reset(before)


def is_first_report(shared: Path, fault: str) -> bool:
    """True once for each fault, however many workers meet it, and however often."""
    try:
        (shared / "reported" / hashlib.sha256(os.fsencode(fault)).hexdigest()).mkdir(parents=True)
    except OSError as error:  # on a full disk, it is better reported again than never
        return not isinstance(error, FileExistsError)
    return True
