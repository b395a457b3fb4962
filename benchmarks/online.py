"""Online LR, beside Vowpal Wabbit `--adaptive` reading its cache: CPU time on one core.

Vowpal Wabbit reads in one thread and learns in another. Both count, as does all of our `fit`.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from vowpalwabbit import Workspace

from benchmarks import workloads
from benchmarks.timing import Race, cpu_seconds, duration, one_core
from leafclick import OnlineLogistic
from leafclick.evaluation.metrics import log_losses

ALPHA, ROUNDS = 0.002, 5


def main() -> None:
    loads = {"numeric": workloads.numeric(), "features": workloads.features()}
    print("| Work | Ours | Vowpal Wabbit | Faster by | Than its learning thread alone |")
    print("|---|--:|--:|--:|--:|")
    for name, work in loads.items():
        whole, learning = compare(work.codes, work.y)
        times = f"{duration(whole.ours)} | {duration(whole.peer)}"
        ratios = f"{whole.ratio:.1f}x | {learning.ratio:.1f}x"
        print(f"| Online LR, {name} | {times} | {ratios} |", flush=True)


def compare(codes: np.ndarray, y: np.ndarray) -> tuple[Race, Race]:
    """The two update rules differ in detail, so it is their progressive losses that must agree."""
    with tempfile.TemporaryDirectory() as folder, one_core():
        _write_for_vw(codes, y, Path(folder, "rows.vw"))
        options = ["--quiet", "--adaptive", "--loss_function", "logistic", "--noconstant"]
        options += ["-l", str(ALPHA), "-d", f"{folder}/rows.vw", "--cache_file", f"{folder}/cache"]

        def vw() -> float:
            workspace = Workspace(arg_list=options)  # the warm-up writes the cache
            loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
            workspace.finish()
            return loss

        def ours() -> float:
            model = OnlineLogistic("per_coordinate", ALPHA, beta=0, n_jobs=1).fit(codes, y)
            return log_losses(y, model.progressive_proba_).mean()

        assert_allclose(ours(), vw(), rtol=0.01)
        whole, learning = [], []
        for _ in range(ROUNDS):
            our_seconds, start = cpu_seconds(ours), time.thread_time()
            whole.append((our_seconds, cpu_seconds(vw)))
            learning.append((our_seconds, time.thread_time() - start))
        return Race.of(whole), Race.of(learning)


def _write_for_vw(codes: np.ndarray, y: np.ndarray, path: Path) -> None:
    """Whole-number feature names are used as they are, so no two leaves share a weight."""
    first = 12 * np.arange(codes.shape[1])
    names = np.array([f"{number:5}" for number in range(first[-1] + 12)], "S5")
    with path.open("wb") as file:
        for row, label in zip(codes, y, strict=True):
            file.write(b"%d |%b\n" % (2 * label - 1, names[first + row].tobytes()))
