"""From raw rows to probabilities, beside LightGBM on ready features: CPU time on one thread.

`python -m benchmarks.serving MODEL` measures a model of a simulated log that is already saved.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.project import ROOT, project, repro
from benchmarks.timing import Race, cpu_seconds, duration
from leafclick import compute, load_model
from leafclick.commands.model import predict
from leafclick.logs.simulator import parse_simulation, write_log
from leafclick.model.model import Model

# `averaged` has two forests, here of 500 trees of 12 leaves in all, and a weight for every feature.
SETTINGS = {
    "best.recipes": ["averaged"],
    "best.trees.trees_on_lr": {},
    "linear.c": [0.001],
    "trees.max_trees": 250,
    "trees.patience": None,
    "trees.tuning": [],
    "normalizations": ["standard"],
}
DATASETS = ("simulated", "simulated_news")  # the second has slates
LOG_ROWS = 100_000
FILE_ROWS, REQUESTS, SLATE = 1_000_000, 2000, 100
OURS = """import json, time, leafclick
p = leafclick.load_model("model").predict_proba(json.load(open("row.json")))[0, 1]
print([float(p), time.process_time()])"""
PEER = """import lightgbm, numpy, time
booster = lightgbm.Booster(model_file="model/forest.txt")
p = booster.predict(numpy.load("row.npy"), num_threads=1)[0]
print([float(p), time.process_time()])"""


def main() -> None:
    for dataset in DATASETS:
        with project(SETTINGS | {"dataset": dataset}, {"simulate.rows": LOG_ROWS}) as folder:
            repro(folder, "package")
            measure(folder / "artifacts/model")
        print()


def measure(saved: Path) -> None:
    model = load_model(saved)
    rows, booster = _later_rows(model), lgb.Booster(model_str=model.predictor.forest.text)
    _check_trees(model, booster, rows[:REQUESTS])
    kind = "with slates" if model.dataset.slate else "without slates"
    print(f"A model {kind}: {booster.num_trees()} trees on {booster.num_feature()} features.\n")
    print("| Work | Ours | LightGBM | Ours over theirs |\n|---|--:|--:|--:|")
    pa.set_cpu_count(1)
    with compute.limited(1), tempfile.TemporaryDirectory() as temporary:
        model.save((folder := Path(temporary)) / "model")
        races = {
            "One raw row, as a dict": partial(_requests, model, booster, rows[:REQUESTS], 1),
            "100 raw rows, as dicts": partial(_requests, model, booster, rows[: 40 * SLATE], SLATE),
            f"{len(rows):,} raw rows, Parquet to CSV": partial(_file, model, booster, rows, folder),
            "A new process, to its first score": partial(_first_score, model, rows[:1], folder),
        }
        for work, timed in races.items():
            ours, peer, faster, _ = timed()
            print(
                f"| {work} | {duration(ours)} | {duration(peer)} | {1 / faster:.2f} |", flush=True
            )


def _later_rows(model: Model) -> pd.DataFrame:
    """The simulator's rows again, moved into the hour after the model's last."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder), parse_simulation(model.dataset.simulate, "the model"), seed=0)
        log = pd.read_parquet(Path(folder, "log.parquet")).drop(columns="click")
    rows = log.iloc[np.arange(FILE_ROWS) % len(log)].reset_index(drop=True)
    rows["time"] = pd.date_range(model.as_of, periods=FILE_ROWS, freq="3ms")
    slate = model.dataset.slate
    return _in_slates(rows, slate, (rows[slate] != rows[slate].shift()).cumsum()) if slate else rows


def _in_slates(rows: pd.DataFrame, column: str, numbers: Any) -> pd.DataFrame:
    return rows.assign(**{column: numbers, "time": rows.groupby(numbers)["time"].transform("min")})


def _check_trees(model: Model, booster: lgb.Booster, rows: pd.DataFrame) -> None:
    """The peer has the same trees, but not the linear layer or the work of making features."""
    x, forest = model.features(rows), model.predictor.forest
    trees = replace(model.predictor, intercept=0.0, weights={"leaves": forest.values})
    assert_allclose(trees.score(x), booster.predict(x, raw_score=True), atol=1e-9)


def _dicts(rows: pd.DataFrame) -> list[dict]:
    return json.loads(rows.to_json(orient="records", date_format="iso", date_unit="us"))


def _requests(model: Model, booster: lgb.Booster, rows: pd.DataFrame, size: int) -> Race:
    if model.dataset.slate:  # each request is one slate
        rows = _in_slates(rows, model.dataset.slate, rows.index // size)
    dicts, x, starts = _dicts(rows), model.features(rows), range(0, len(rows), size)
    requests, ready = ([part[at : at + size] for at in starts] for part in (dicts, x))

    def ours() -> list:
        return [model.predict_proba(request) for request in requests]

    def peer() -> list:
        return [booster.predict(matrix, num_threads=1) for matrix in ready]

    assert_array_equal(np.concatenate(ours()), model.predict_proba(pa.table(rows)))
    return _race(ours, peer, 7).per(len(starts), len(starts))


def _file(model: Model, booster: lgb.Booster, rows: pd.DataFrame, folder: Path) -> Race:
    ours = partial(predict, folder / "model", folder / "rows.parquet", folder / "p.csv")
    rows[:10_000].to_parquet(folder / "rows.parquet")
    ours()  # compiles the kernels
    rows.to_parquet(folder / "rows.parquet")
    race = _race(ours, partial(booster.predict, model.features(rows), num_threads=1), 1)
    assert_allclose(pd.read_csv(folder / "p.csv")["p_click"], model.predict_proba(rows)[:, 1])
    return race


def _first_score(model: Model, row: pd.DataFrame, folder: Path) -> Race:
    """Each side has an environment with only what it needs: ours is the manual's small install."""
    (folder / "row.json").write_text(json.dumps(_dicts(row)))
    np.save(folder / "row.npy", model.features(row))
    small = re.search(r"pip install (numba.*)", (ROOT / "docs/serving.md").read_text())[1].split()
    ours = _program(folder / "ours", OURS, small, ["--no-deps", ROOT])
    peer = _program(folder / "peer", PEER, ["lightgbm"])
    assert ours()[0] == model.predict_proba(row)[0, 1]  # this run also compiles the kernels
    return Race.of([(ours()[1], peer()[1]) for _ in range(9)])


def _program(environment: Path, code: str, *installs: list) -> Callable[[], list[float]]:
    """The program prints its score, and its CPU time up to then."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    for packages in installs:
        options = ["--compile-bytecode", "--python", environment]
        subprocess.run([*uv, "pip", "install", *options, *packages], check=True)
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [environment / "bin/python", "-c", code]
    return lambda: json.loads(
        subprocess.check_output(command, cwd=environment.parent, env=one_thread)
    )


def _race(ours: Callable, peer: Callable, rounds: int) -> Race:
    return Race.of([(cpu_seconds(ours), cpu_seconds(peer)) for _ in range(rounds)])


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
