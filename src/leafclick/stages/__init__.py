"""One thin file per stage of dvc.yaml: read, call, write."""

import os
from importlib import import_module

from leafclick import compute, config


def run(name: str, *arguments: str) -> None:
    # Read when numpy and LightGBM load. Threaded BLAS would make sums depend on the core count,
    # and OpenMP's spinning threads are several times slower on a busy machine.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_WAIT_POLICY="passive")
    settings = config.load()
    compute.limit(settings.section("compute", compute.Compute))
    import_module(f"leafclick.stages.{name}").main(settings, *arguments)
