"""`leafclick stream demo`: the whole loop on this machine, on simulated traffic."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from leafclick.commands.project import refuse_existing
from leafclick.schema import InputError
from leafclick.stream.example import example, write_events
from leafclick.stream.live.broker import POLL, Broker
from leafclick.stream.live.checkpoint import Checkpoint
from leafclick.stream.live.server import local_server

log = logging.getLogger(__name__)

TRAINING_DAYS, ROWS_A_DAY = 2, 40_000  # one more day is streamed
OUTAGE = range(14, 16)  # the hours of that day whose clicks are lost
SPEED = 15_000


def demo(folder: Path) -> None:
    refuse_existing(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind
    with local_server() as address, ExitStack() as stack:
        shown, clicked = _prepare(folder)
        loop = _Processes(address, stack)
        loop.start(
            "trainer", folder / "start", "--output", folder / "models", "--publish-every", "1s"
        )
        for shard in (0, 1):
            loop.start("joiner", "--shard", shard, "--shards", 2, quiet=True)
        while loop.running() and not Checkpoint.is_held(loop.broker, "trainer"):
            time.sleep(POLL)
        log.info(
            "Replaying a day whose clicks are lost from %d:00 to %d:00.", OUTAGE.start, OUTAGE.stop
        )
        loop.start("replay", shown, clicked, "--shards", 2, "--speed", SPEED, quiet=True)
        while loop.running():
            time.sleep(POLL)


def _prepare(folder: Path) -> tuple[Path, Path]:
    log.info("Fitting a model on %d simulated days.", TRAINING_DAYS)
    days = TRAINING_DAYS + 1
    model, (day,) = example(TRAINING_DAYS, days=days, rows=days * ROWS_A_DAY)
    model.save(folder / "start")
    clicked = day["time"] + pd.to_timedelta(day["click_delay"], unit="s")
    day.loc[clicked.dt.hour.isin(OUTAGE), "click"] = 0
    return write_events(day, folder)


class _Processes:
    """The commands that a user would run, each in a process of its own."""

    def __init__(self, address: str, stack: ExitStack) -> None:
        self.broker, self._stack = Broker(address), stack
        self._environment = os.environ | {"LEAFCLICK_REDIS": address}
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, *arguments: object, quiet: bool = False) -> None:
        words = ["stream", *map(str, arguments)]
        log.info("$ %s", shown := " ".join(["leafclick", *words]))
        command = [sys.executable, "-c", "from leafclick.cli import main; main()", *words]
        output = subprocess.DEVNULL if quiet else None
        process = subprocess.Popen(command, env=self._environment, stdout=output)
        self._started[shown] = self._stack.enter_context(process)
        self._stack.callback(process.kill)

    def running(self) -> bool:
        codes = {command: process.poll() for command, process in self._started.items()}
        for command, code in codes.items():
            if code:
                raise InputError(f"`{command}` failed, so the demonstration stops.")
        return None in codes.values()
