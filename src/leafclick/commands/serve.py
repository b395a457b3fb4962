"""`leafclick serve` and `leafclick compile`. Both work in the small install."""

import logging
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

from leafclick.schema import InputError
from leafclick.serving.settings import Settings

log = logging.getLogger(__name__)
EXTRA = ("httptools", "prometheus_client", "starlette", "uvicorn", "uvloop")


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    if absent := [name for name in EXTRA if not find_spec(name)]:
        raise InputError(
            f"The server needs the extra `serve`, of which {', '.join(absent)} is not installed. "
            "In your clone of leafclick, run: pip install '.[serve]'"
        )
    from leafclick.serving.server import run

    run(settings, host, port, workers)


def compile_kernels(folder: Path) -> None:
    from leafclick.model.model import load_model
    from leafclick.serving.warm_up import warm_up

    log.info("Compiling the kernels, which takes about half a minute unless they are cached")
    started = time.monotonic()
    with warnings.catch_warnings(action="ignore"):  # about the rows that it makes up
        warm_up(load_model(folder))
    log.info("The kernels were ready in %.1f s.", time.monotonic() - started)
