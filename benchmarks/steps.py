"""Each step of the method beside its peer, on both workloads: CPU time on one core."""

from benchmarks import fitting, scoring, workloads
from benchmarks.timing import duration, one_core

STEPS = {
    "Leaf encoding | LightGBM `pred_leaf`": scoring.encoding,
    "Batch scoring | lleaves": scoring.batch,
    "Scoring one row | LightGBM `predict`": scoring.one_row,
    "LR on leaves | `OneHotEncoder` + `LogisticRegression`": fitting.batch,
    "BOPR, per row | river `AdPredictor`": fitting.bopr,
    "Trees to predictions | the usual recipe": fitting.whole,
}


def main() -> None:
    loads = {"numeric": workloads.numeric(), "features": workloads.features()}
    print("| Step | Peer | Workload | Ours | Peer | Faster by | |\n|---|---|---|--:|--:|--:|---|")
    for step, compare in STEPS.items():
        for name, work in loads.items():
            with one_core():
                ours, peer, ratio, remark = compare(work)
            cells = step, name, duration(ours), duration(peer), f"{ratio:.1f}x", remark
            print(f"| {' | '.join(cells)} |", flush=True)
