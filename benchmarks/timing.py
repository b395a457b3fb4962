"""Timing two ways of doing the same thing, in turns."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

ROUNDS = 3


class Race(NamedTuple):
    """Median seconds of each side, and the median of the rounds' ratios."""

    ours: float
    peer: float
    ratio: float
    remark: str = ""

    @classmethod
    def of(cls, rounds: list[tuple[float, float]], remark: str = "") -> "Race":
        ours, peer = zip(*rounds, strict=True)
        return cls(median(ours), median(peer), median(p / o for o, p in rounds), remark)

    def per(self, ours: int, peer: int) -> "Race":
        """The time for one item, where each side did that many."""
        return Race(self.ours / ours, self.peer / peer, self.ratio * ours / peer, self.remark)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of all the process's threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def race(
    ours: Callable[[], Any],
    peer: Callable[[], Any],
    agree: Callable[..., object],
    rounds: int = ROUNDS,
) -> Race:
    """Warm both sides up, stop if their answers differ, and then take their CPU time."""
    agree(ours(), peer())
    return Race.of([(cpu_seconds(ours), cpu_seconds(peer)) for _ in range(rounds)])


def extra_memory(work: Callable[..., object], x: Any, y: Any) -> int:
    """How far a fit raises the peak memory of a new process, which has warmed up on a few rows."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_extra_memory, work, x, y).result()


def _extra_memory(work: Callable[..., object], x: Any, y: Any) -> int:
    work(x[:2000], y[:2000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_bytes()
    work(x, y)
    return peak_bytes() - before


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
