"""Each stage up to `evaluate` and `package`, from 1M to 10M simulated rows, on one thread."""

from pathlib import Path

from benchmarks.project import ONE_THREAD, compiled, project, repro

ROWS = (1_000_000, 10_000_000)
TARGETS = ("evaluate", "package")
# The same work per row at both sizes: no early stopping, and no search of varying length.
FIXED = {
    "trees.max_trees": 100,
    "trees.patience": None,
    "trees.tuning": [],
    "linear.c": [0.0001],
    "normalizations": ["standard", "bins"],
}


def main() -> None:
    with compiled(FIXED, *TARGETS) as source:
        small, large = (_costs(rows, source) for rows in ROWS)
    sizes = " | ".join(f"CPU seconds at {rows:,} rows" for rows in ROWS)
    print(f"| Stage | {sizes} | Growth | Peak GB |\n|---|--:|--:|--:|--:|")
    for stage, (cpu, memory) in large.items():
        before = small[stage][0]
        print(f"| {stage} | {before:.1f} | {cpu:.1f} | {cpu / before:.1f}x | {memory:.1f} |")


def _costs(rows: int, source: Path) -> dict[str, tuple[float, float]]:
    with project(FIXED | ONE_THREAD, {"simulate.rows": rows}, source=source) as folder:
        costs = {c["stage"]: (c["cpu"], c["bytes"] / 1e9) for c in repro(folder, *TARGETS)}
    cpu, memory = zip(*costs.values(), strict=True)
    return costs | {"**All**": (sum(cpu), max(memory))}
