"""From raw rows to probabilities, beside LightGBM on ready features: CPU time on one thread.

`python -m benchmarks.serving FOLDER [PRESET...]` keeps the models in FOLDER, to measure them again.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.project import ROOT
from benchmarks.serving_logs import NAMES, prepare, written
from benchmarks.timing import Race, cpu_seconds, duration
from leafclick import compute, load_model
from leafclick.commands.model import predict
from leafclick.model.model import Model

IN_BULK = ("simulated", "simulated_news")  # also timed on a large file, and in a new process
FILE_ROWS, ROUNDS = 1_000_000, 5
OURS = """import json, time, leafclick
p = leafclick.load_model("model").predict_proba(json.load(open("row.json")))[0, 1]
print([float(p), time.process_time()])"""
PEER = """import lightgbm, numpy, time
booster = lightgbm.Booster(model_file="model/forest.txt")
p = booster.predict(numpy.load("row.npy"), num_threads=1)[0]
print([float(p), time.process_time()])"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), NAMES)


def compare(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        if not (folder / name / "source.txt").exists():
            prepare(name, folder / name)
    pa.set_cpu_count(1)
    warnings.filterwarnings("ignore", "The model is stale")  # as a log of whole days makes it
    with compute.limited(1):
        print("| Log | Rows | Trees | Features | One row | Ratio | 100 rows | Ratio |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        for name in names:
            _print_requests(folder / name)
        print("\n| Log | A million rows | Ratio | A new process | Ratio |\n|---|--:|--:|--:|--:|")
        for name in [name for name in names if name in IN_BULK]:
            _print_bulk(folder / name)


def _print_requests(folder: Path) -> None:
    model, booster = _open(folder)
    rows = _as_json(pq.read_table(folder / "requests.parquet"), model)
    singles = len(rows) // 5
    one = _requests(model, booster, rows[:singles], 1)
    hundred = _requests(model, booster, rows[singles:], 100)
    source, size = (folder / "source.txt").read_text(), booster.num_trees()
    facts = f"`{folder.name}` | {source} | {size} | {booster.num_feature()}"
    print(f"| {facts} | {_cells(one)} | {_cells(hundred)} |", flush=True)


def _print_bulk(folder: Path) -> None:
    model, booster = _open(folder)
    log = pd.read_parquet(folder / "requests.parquet").drop(columns=model.dataset.label)
    rows = log.iloc[np.arange(FILE_ROWS) % len(log)].reset_index(drop=True)
    rows["time"] = pd.date_range(model.as_of, periods=FILE_ROWS, freq="3ms")
    if slate := model.dataset.slate:
        rows[slate] = (rows[slate] != rows[slate].shift()).cumsum()
    with tempfile.TemporaryDirectory() as temporary:
        model.save((scratch := Path(temporary)) / "model")
        file, first = _file(model, booster, rows, scratch), _first_score(model, rows[:1], scratch)
    print(f"| `{folder.name}` | {_cells(file)} | {_cells(first)} |", flush=True)


def _cells(race: Race) -> str:
    return f"{duration(race.ours)}, {duration(race.peer)} | {1 / race.ratio:.2f}"


def _open(folder: Path) -> tuple[Model, lgb.Booster]:
    """The peer has the same trees, but not the linear layer or the work of making features."""
    model = load_model(folder / "model")
    return model, lgb.Booster(model_str=model.predictor.on_leaves("compare").trees.text)


def _check_trees(model: Model, booster: lgb.Booster, x: np.ndarray) -> None:
    layer = model.predictor.on_leaves("compare")
    trees = replace(layer, intercept=0.0, weights={"leaves": layer.trees.values})
    assert_allclose(trees.score(x), booster.predict(x, raw_score=True), atol=1e-9)


def _as_json(table: pa.Table, model: Model) -> list[dict]:
    """The columns that scoring reads, with numbers as numbers. Requests get a time of their own."""
    dataset = model.dataset
    names = set(dataset.inputs) - set(dataset.time.columns if dataset.time else ())
    columns = {name: table[name] for name in table.column_names if name in names}
    for name in columns.keys() & dataset.features.keys():
        if dataset.role(name).tracked_as == "double":
            columns[name] = columns[name].cast(pa.float64())
    return pa.table(columns).to_pylist()


def _dicts(rows: pd.DataFrame) -> list[dict]:
    return json.loads(rows.to_json(orient="records", date_format="iso", date_unit="us"))


def _requests(model: Model, booster: lgb.Booster, rows: list[dict], size: int) -> Race:
    """No request is timed twice, so a value that scoring remembers is one that has recurred."""
    dataset, count = model.dataset, len(rows) // size
    shared = pd.DataFrame(index=range(count))  # by the rows of a request
    if dataset.slate:
        shared[dataset.slate] = [f"page{number}" for number in range(count)]
    if dataset.time:
        start = pd.Timestamp(model.as_of).ceil("D" if dataset.time.format == "days" else "h")
        times = pd.date_range(start, periods=count, freq="250ms").to_series(index=shared.index)
        shared[dataset.time.column] = written(times, dataset)
    requests = [
        json.loads(json.dumps([row | own for row in rows[number * size : (number + 1) * size]]))
        for number, own in shared.to_dict("index").items()
    ]
    table = pa.Table.from_pylist([row for request in requests for row in request])
    x = model.features(table)  # by the general path, which remembers nothing
    _check_trees(model, booster, x)
    ready, scores = np.split(x, count), []

    def ours(numbers: np.ndarray) -> None:
        scores.extend([model.predict_proba(requests[number]) for number in numbers])

    def peer(numbers: np.ndarray) -> list:
        return [booster.predict(ready[number], num_threads=1) for number in numbers]

    rounds = [
        (cpu_seconds(partial(ours, part)) / len(part), cpu_seconds(partial(peer, part)) / len(part))
        for part in np.array_split(np.arange(count), 1 + ROUNDS)
    ]
    assert_array_equal(np.concatenate(scores), model.predict_proba(table))
    return Race.of(rounds[1:])  # the first warms up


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
    compare(Path(sys.argv[1]).resolve(), sys.argv[2:] or NAMES)
