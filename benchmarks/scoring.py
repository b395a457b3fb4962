"""Finding leaves and scoring rows, against LightGBM and lleaves."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.project import ROOT
from benchmarks.timing import ROUNDS, Race, cpu_seconds, race
from benchmarks.workloads import Workload
from leafclick import BatchLogistic, LeafEncoder, compute
from leafclick.model.export import as_lightgbm
from leafclick.model.forest_linear import ForestLinear
from leafclick.trees.forest import TreeEnsemble

LLEAVES = ROOT / ".tools/lleaves"  # it needs an older llvmlite than numba does


def encoding(work: Workload) -> Race:
    encoder = LeafEncoder.from_booster(work.booster)
    peer = partial(work.booster.predict, work.x, pred_leaf=True, num_threads=compute.threads())
    return race(partial(encoder.apply, work.x), peer, assert_array_equal)


def one_row(work: Workload) -> Race:
    predictor, rows = _hybrid(work), [work.x[i : i + 1] for i in range(2000)]
    booster = lgb.Booster(model_str=as_lightgbm(predictor))
    return race(
        lambda: [predictor.probabilities(row) for row in rows],
        lambda: [booster.predict(row, num_threads=1) for row in rows],
        assert_allclose,
    ).per(len(rows), len(rows))


def batch(work: Workload) -> Race:
    predictor = _hybrid(work)
    command = [_lleaves_python(), ROOT / "benchmarks/lleaves_peer.py", str(compute.threads())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.txt").write_text(as_lightgbm(predictor))
        np.save(Path(folder, "x.npy"), work.x)
        with subprocess.Popen(command, cwd=folder, **pipes) as lleaves:

            def peer_seconds() -> float:
                print(file=lleaves.stdin, flush=True)
                return float(lleaves.stdout.readline())

            ours = partial(predictor.probabilities, work.x)
            peer_seconds()
            assert_allclose(ours(), np.load(Path(folder, "p.npy")), atol=1e-9)
            return Race.of([(cpu_seconds(ours), peer_seconds()) for _ in range(ROUNDS)])


def _hybrid(work: Workload) -> ForestLinear:
    layer = BatchLogistic(C=0.0001).fit(work.codes, work.y)
    forest = TreeEnsemble(work.booster.model_to_string())
    return ForestLinear([], float(layer.intercept_[0]), {"leaves": layer.coef_[0]}, forest)


def _lleaves_python() -> Path:
    uv, python = [sys.executable, "-m", "uv", "--quiet"], LLEAVES / "bin/python"
    subprocess.run(
        [*uv, "venv", "--allow-existing", "--python", sys.executable, LLEAVES], check=True
    )
    packages = ["lleaves==1.3.0", "llvmlite==0.43.0"]
    subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
    return python
