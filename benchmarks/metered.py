"""Runs one stage as `leafclick` would, and appends its time and memory to costs.jsonl."""

import atexit
import json
import re
import sys
import threading
import time
from functools import wraps
from pathlib import Path

started = time.perf_counter()
inside_lightgbm: list[float] = []
anonymous = [0]


def timed(method):
    """Parallel trials have a thread each. A lone fit has the process, and OpenMP's threads."""

    @wraps(method)
    def call(*arguments, **options):
        alone = threading.current_thread() is threading.main_thread()
        clock = time.process_time if alone else time.thread_time
        before = clock()
        try:
            return method(*arguments, **options)
        finally:
            inside_lightgbm.append(clock() - before)

    return call


class TimeLightGBM:
    """An import hook, so that a stage imports LightGBM only if, and as, it otherwise would."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "lightgbm.engine":
            from lightgbm.basic import Booster, Dataset

            Booster.update, Booster.eval_valid = timed(Booster.update), timed(Booster.eval_valid)
            Dataset.construct = timed(Dataset.construct)


def watch_memory() -> None:
    """Anonymous memory leaves out memory-mapped files, which the system may drop at will."""
    while True:
        status = Path("/proc/self/status").read_text()
        anonymous[0] = max(anonymous[0], 1024 * int(re.findall(r"RssAnon:\s+(\d+)", status)[0]))
        time.sleep(0.05)


@atexit.register
def report() -> None:
    cost = {
        "stage": " ".join(sys.argv[2:]),
        "seconds": time.perf_counter() - started,
        "cpu": time.process_time(),
        "lightgbm": sum(inside_lightgbm),
        "bytes": anonymous[0],
    }
    with Path("costs.jsonl").open("a") as costs:
        print(json.dumps(cost), file=costs)


if __name__ == "__main__":
    threading.Thread(target=watch_memory, daemon=True).start()
    sys.meta_path.insert(0, TimeLightGBM)
    from leafclick.cli import main

    main()
