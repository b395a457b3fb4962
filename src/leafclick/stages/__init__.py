"""One thin file per stage of dvc.yaml: read, call, write."""

import logging
import sys
from importlib import import_module

from leafclick import compute, config
from leafclick.stages.progress import describe

log = logging.getLogger(__name__)
FIT_TREES = ("train_gbdt", "train_best", "refit", "package", "train_references", "study")


def run(name: str, *arguments: str, own_process: bool = False) -> None:
    """`own_process` says that the process does nothing but run this stage."""
    settings = config.load()
    limits = settings.section("compute", compute.ComputeConfig)
    if name != "check":  # which vouches for the settings that this reads
        log.info("%s", describe(name, " ".join(arguments), settings.values))
    if own_process and name in FIT_TREES and not limits.distributed_fit:
        _import_lightgbm_without("sklearn", "pandas")
    with compute.limited(limits.cores, limits.memory):
        import_module(f"leafclick.stages.{name}").main(settings, *arguments)


def _import_lightgbm_without(*libraries: str) -> None:
    """Its optional imports take over a second. They serve its estimators and frames as input,
    which only contenders and distributed fits use."""
    hidden = [library for library in libraries if library not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("lightgbm")
    finally:
        for library in hidden:
            del sys.modules[library]
