"""`leafclick stream trainer`, and `accept`, which overrules its guard."""

import signal
from pathlib import Path

from leafclick.commands.stream import print_dead_letters
from leafclick.model.model import load_model
from leafclick.model.saved import LATEST, is_deployment
from leafclick.records import Run
from leafclick.schema import SECOND, InputError, microseconds, parse
from leafclick.storage import project_root
from leafclick.stream.live.broker import Broker
from leafclick.stream.live.training import TrainerJob, request_acceptance, run_trainer
from leafclick.stream.trainer import TrainerConfig


def trainer(model: Path, out: Path, learning: dict, every: str, broker: Broker) -> None:
    settings = parse(TrainerConfig, learning, "leafclick stream trainer")
    seconds, start = microseconds(every) / SECOND, load_model(model)
    if out.resolve().is_relative_to(model.resolve()) and not is_deployment(out):
        raise InputError(f"{out} is part of the model {model}. Publish in another folder.")

    from leafclick.tracking.live import live_run  # slow to import, and `accept` has no use for it

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run is closed
    params = learning | {"rate": settings.step, "model": model, "redis": broker.where}
    with live_run(project_root(), Run(name=f"stream / {broker.name}", params=params)) as report:
        done, dead_letters = run_trainer(broker, TrainerJob(start, settings, out, seconds, report))
    print(f"{'rows trained on':<22}{done.progressive.trained:>12,}")
    print(f"{'rows rejected':<22}{done.progressive.rejected:>12,}")
    for name, value in done.progressive.metrics(done.background_ctr).items():
        print(f"{name:<22}{value:>12.4f}")
    print_dead_letters(dead_letters, broker)
    print(f"The newest model is {out / LATEST}")


def accept(broker: Broker) -> None:
    if (reason := request_acceptance(broker)) is None:
        raise InputError(
            f"The loop {broker.name!r} at {broker.where} has no disconnected trainer, so there is "
            "nothing to accept."
        )
    print(f"The guard said: {reason}.\nThe trainer will take that click rate as real.")
