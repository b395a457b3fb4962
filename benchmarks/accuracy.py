"""Test NE on real logs: leafclick beside CatBoost, LightGBM and Vowpal Wabbit.

`python -m benchmarks.accuracy PROJECT...` measures projects that have run up to `evaluate`.
With no project, it runs the default pipeline on each log that LEAFCLICK_DATA holds.
"""

import argparse
import ast
import hashlib
import json
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from benchmarks.peers.problem import Log
from benchmarks.project import ROOT, project, repro
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.days import local_days
from leafclick.evaluation.intervals import Draws, gain, interval
from leafclick.features.refresh import schedule
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.datasets.files import source_files
from leafclick.schema import LABEL, TIME, InputError, Schema, microseconds
from leafclick.stages import paths
from leafclick.storage import read_json, write_json

# open_bandit's sample has 46 clicks, too few to compare anything.
LOGS = ["kuairand", "store_promotions", "criteo_attribution", "talkingdata", "avazu", "criteo"]
PEERS = {"lightgbm": "LightGBM", "vowpal_wabbit": "Vowpal Wabbit", "catboost": "CatBoost"}
OURS = ["best", "trees", "lr"]
CACHE = ROOT / ".tools/peers"


class Result(NamedTuple):
    p: np.ndarray
    cpu: float | None  # seconds, tuning included


def main(projects: list[Path] | None = None) -> None:
    print("| Log | Model | NE | `best` is ahead by | 95% interval | CPU seconds |")
    print("|---|---|--:|--:|--:|--:|")
    leads = [_compare(folder) for folder in projects or _default_projects()]
    if not leads:
        sys.exit("LEAFCLICK_DATA holds none of the logs. See docs/datasets.md.")
    print(
        f"\nAgainst the best peer on each log, `best` is ahead by {np.mean(leads):+.2%} on average."
    )


def _default_projects() -> Iterator[Path]:
    for name in LOGS:
        try:
            source_files(load_preset(name))
        except InputError as error:
            print(f"Skipping {name}: {error}", file=sys.stderr)
            continue
        with project({"dataset": name}) as folder:
            repro(folder, "evaluate")
            yield folder


def _compare(folder: Path) -> float:
    """Print one log's rows, and return the lead of `best` over the best peer."""
    log, bootstrap = load(folder)
    ours = pd.read_parquet(folder / paths.PREDICTIONS)
    assert np.array_equal(ours["label"], log.y[log.test_start :])
    results = {f"`{name}`": Result(ours[name].to_numpy(), None) for name in OURS}
    results["`best`"] = results["`best`"]._replace(cpu=_pipeline_cpu(folder))
    results |= {title: peer(name, log) for name, title in PEERS.items()}
    ne = {name: bootstrap.ne(result.p) for name, result in results.items()}
    for name, result in results.items():
        lead = ["", ""] if name == "`best`" else _percentages(gain(ne["`best`"], ne[name]))
        cpu = "" if result.cpu is None else f"{result.cpu:.0f}"
        cells = _params(folder)["dataset"], name, f"{ne[name].estimate:.4f}", *lead, cpu
        print(f"| {' | '.join(cells)} |", flush=True)
    return min(gain(ne["`best`"], ne[title]).estimate for title in PEERS.values())


def _percentages(draws: Draws) -> list[str]:
    estimate, low, high = interval(draws)
    return [f"{estimate:+.2%}", f"{low:+.2%} to {high:+.2%}"]


def _pipeline_cpu(folder: Path) -> float | None:
    """Only the projects of `benchmarks.project` record what their stages cost."""
    if not (costs := folder / "costs.jsonl").exists():
        return None
    return sum(json.loads(line)["cpu"] for line in costs.read_text().splitlines())


def _params(folder: Path) -> dict:
    return yaml.safe_load((folder / "params.yaml").read_bytes())


def load(folder: Path) -> tuple[Log, Bootstrap]:
    """The project's rows and split, as raw columns with the hour of the day."""
    schema, split = Schema(**read_json(folder / paths.SCHEMA)), read_json(folder / paths.SPLIT)
    if schema.weighted:
        raise InputError(f"{folder} has weighted rows, which the peers are not set up for.")
    rows = pd.read_parquet(folder / paths.LOG)
    times, y, start = rows[TIME].to_numpy(), rows[LABEL].to_numpy(), split["test_start"]
    names = {column: f"x{k}" for k, column in enumerate(schema.roles)}  # peers refuse punctuation
    kinds = {c: "category" if role == "categorical" else float for c, role in schema.roles.items()}
    x = rows[list(names)].astype(kinds).rename(columns=names)
    if schema.timezone:
        hours = pd.to_datetime(times, unit="us", utc=True).tz_convert(schema.timezone).hour
        x["hour"] = hours.to_numpy(float)
    refresh = _params(folder).get("serving", {}).get("refresh", "1h")
    known = _known_rows(times, refresh, schema.lag, split)
    log = Log(
        x, y, split["validation_start"], start, known, *map(names.get, (schema.user, schema.item))
    )
    users = x[log.user].cat.codes.to_numpy() + 1 if log.user else np.zeros(len(y), int)
    background = y[log.train].mean()
    days = local_days(times[start:], schema.timezone)
    return log, Bootstrap(y[start:], users[start:].astype(int), background, 1000, 0, days=days)


def _known_rows(times: np.ndarray, refresh: str, lag: str, split: dict) -> np.ndarray:
    """Like any other model, it starts the validation and the test rows knowing all before them."""
    starts = [0, split["validation_start"], split["test_start"]]
    fitted_on = np.repeat(starts, np.diff([*starts, len(times)]))
    return np.maximum(
        fitted_on, np.searchsorted(times, schedule(refresh, microseconds(lag))(times))
    )


def peer(name: str, log: Log) -> Result:
    """A peer's test predictions, computed once for the same rows and the same code."""
    path = CACHE / f"{name}-{_key(name, log)}.json"
    if not path.exists():
        module, began = import_module(f"benchmarks.peers.{name}"), time.process_time()
        p, settings = module.predict(log)
        cpu = time.process_time() - began
        write_json(path, {"settings": settings, "cpu": cpu, "p": p.tolist()})
        print(f"{name} took {cpu:.0f} CPU seconds, and chose {settings}", file=sys.stderr)
    saved = read_json(path)
    return Result(np.array(saved["p"]), saved["cpu"])


def _key(name: str, log: Log) -> str:
    sources = (ROOT / f"benchmarks/peers/{module}.py" for module in (name, "problem"))
    code = [ast.dump(ast.parse(path.read_bytes())) for path in sources]
    key = hashlib.sha256(repr((code, log.validation, log.user, log.item)).encode())
    key.update(pd.util.hash_pandas_object(log.x.assign(y=log.y)).to_numpy().tobytes())
    if name == "vowpal_wabbit":  # the only one that learns while it serves
        key.update(log.known.tobytes())
    return key.hexdigest()[:16]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", type=Path)
    main(parser.parse_args().projects)
