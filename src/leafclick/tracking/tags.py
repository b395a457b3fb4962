"""The tags that leafclick puts on runs and models, and a metric that only MLflow has."""

import os
import socket

FORMAT = "2"  # of the names of runs, tags and metrics
KEY = "leafclick.key"  # of a pipeline's run: the same for the same settings, data, code and results
MODEL = "leafclick.model"  # on a version, its digest; on a pipeline's run, the version's address
PROCESS = "leafclick.process"
KIND = "kind"  # pipeline, model, candidate, variant, curve or promotion
PIPELINE = "pipeline"  # on every run of a pipeline, and on its version: the name of its own run
GAIN_OF_BEST = "gain_of_best_percent"  # of a model: how much lower the NE of `best` is
PARENT = "mlflow.parentRunId"
COLOUR = "mlflow.runColor"
DESCRIPTION = "mlflow.note.content"


def process() -> str:
    """This process, for a later one to tell whether unfinished work still has an owner."""
    return f"{socket.gethostname()}:{os.getpid()}"


def has_died(process: str) -> bool:
    """Whether that process was on this machine and is gone."""
    host, _, pid = process.rpartition(":")
    if host != socket.gethostname() or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)  # signal 0 only asks whether the process exists
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
