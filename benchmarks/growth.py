"""Time and memory from ingest to evaluation, on one million simulated rows and on ten."""

from benchmarks.project import project, repro

ROWS = (1_000_000, 10_000_000)
# The same work per row at both sizes: no early stopping, and no search of varying length.
FIXED = {
    "trees.max_trees": 100,
    "trees.patience": None,
    "trees.tuning": [],
    "linear.c": [0.0001],
    "normalizations": ["standard", "bins"],
}


def main() -> None:
    small, large = map(_costs, ROWS)
    print("| Stage | 1M rows, s | 10M rows, s | Growth | Peak GB at 10M |\n|---|--:|--:|--:|--:|")
    for stage, (seconds, memory) in large.items():
        before = small[stage][0]
        print(
            f"| {stage} | {before:.0f} | {seconds:.0f} | {seconds / before:.1f}x | {memory:.1f} |"
        )


def _costs(rows: int) -> dict[str, tuple[float, float]]:
    with project(FIXED, {"simulate.rows": rows}) as folder:
        costs = {c["stage"]: (c["seconds"], c["bytes"] / 1e9) for c in repro(folder, "evaluate")}
    seconds, memory = zip(*costs.values(), strict=True)
    return costs | {"**All**": (sum(seconds), max(memory))}
