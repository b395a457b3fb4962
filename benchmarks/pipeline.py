"""The whole default `dvc repro`, beside the part of it that is LightGBM's training."""

import os

from benchmarks.project import project, repro


def main() -> None:
    with project() as folder:
        before = os.times()
        costs = repro(folder)
        after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])  # of every child, DVC included
    lightgbm = sum(cost["lightgbm"] for cost in costs)
    whole = {
        "stage": "**All, with DVC**",
        "seconds": after.elapsed - before.elapsed,
        "cpu": cpu,
        "lightgbm": lightgbm,
        "bytes": max(cost["bytes"] for cost in costs),
    }
    print(
        "| Stage | Seconds | CPU seconds | Of those, in LightGBM | Peak GB |\n|---|--:|--:|--:|--:|"
    )
    for cost in (*costs, whole):
        times = " | ".join(f"{cost[key]:.0f}" for key in ("seconds", "cpu", "lightgbm"))
        print(f"| {cost['stage']} | {times} | {cost['bytes'] / 1e9:.1f} |")
    print(f"\nCPU time is {cpu / lightgbm:.2f} times that inside LightGBM.")
