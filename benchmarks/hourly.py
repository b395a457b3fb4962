"""The hourly `leafclick update` of a deployment with a million users, beside a small one's."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd

from leafclick.deployment.operations import deploy
from leafclick.stream.example import example

USERS = {"small": 10_000, "large": 1_000_000}
EARLIER_DAYS, HOURS, ROWS_A_DAY = 10, 96, 100_000
# The peak memory is read from /proc, since `getrusage` would include that of the parent process.
COMMAND = """
import atexit, re, time
peak = lambda: re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(time.process_time(), int(peak()) / 1000))
from leafclick.cli import main
main()
"""


def updated(folder: Path, *arguments: Path | str) -> tuple[float, float, float]:
    """The CPU seconds and the peak megabytes of one command, and the megabytes that it adds."""
    before = {path.stat().st_ino for path in folder.rglob("*")}
    command = [sys.executable, "-c", COMMAND, "update", folder, *arguments]
    cpu, memory = subprocess.run(command, check=True, capture_output=True).stdout.split()
    sizes = {path.stat().st_ino: path.stat().st_size for path in folder.rglob("*")}
    return float(cpu), float(memory), sum(sizes[new] for new in sizes.keys() - before) / 1e6


def main() -> None:
    days = 1 + EARLIER_DAYS + HOURS // 24
    model, later = example(training_days=1, days=days, rows=days * ROWS_A_DAY)
    log, rng = pd.concat(later, ignore_index=True), np.random.default_rng(0)
    hour = (log["time"] - log["time"].min().floor("D")) // pd.Timedelta(hours=1)
    earlier = log[hour < 24 * EARLIER_DAYS]
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in USERS}
        for name, users in USERS.items():
            # The large deployment has learnt a row for every user, and so has the small one.
            rows = earlier.iloc[np.linspace(0, len(earlier) - 1, users).astype(int)]
            deploy(model.update(rows.assign(user_id=np.arange(users))), folders[name])
        costs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in USERS}
        for k in range(HOURS):
            rows, file = log[hour == 24 * EARLIER_DAYS + k], Path(scratch, "hour.parquet")
            for name, users in USERS.items():
                rows.assign(user_id=rng.integers(0, users, len(rows))).to_parquet(file)
                costs[name].append(updated(folders[name], file))
    print(f"| Over {HOURS} hours | {USERS['small']:,} users | {USERS['large']:,} users | Ratio |")
    print("|---|--:|--:|--:|")
    for column, what in enumerate(["CPU seconds", "Peak memory, MB", "Written, MB"]):
        for title, summary in (("mean", mean), ("most", max)):
            # The first hour is left out, since it may compile kernels.
            small, large = (summary(cost[column] for cost in costs[name][1:]) for name in USERS)
            print(f"| {what}, {title} | {small:.1f} | {large:.1f} | {large / small:.2f} |")
