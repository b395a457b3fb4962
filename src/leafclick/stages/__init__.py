"""One thin file per stage of dvc.yaml: read, call, write."""

import gc
import sys
from importlib import import_module

from leafclick import compute, config

FIT_TREES = ("train_gbdt", "train_best", "refit", "package", "train_references", "study")


def run(name: str, *arguments: str, own_process: bool = False) -> None:
    """`own_process` says that the process does nothing but run this stage."""
    if own_process:  # a stage imports half a million objects, and makes little cyclic garbage
        gc.set_threshold(1_000_000)
    settings = config.load()
    limits = settings.section("compute", compute.ComputeConfig)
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
