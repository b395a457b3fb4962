"""Test NE: leafclick beside CatBoost, LightGBM and Vowpal Wabbit.

`python -m benchmarks.accuracy PROJECT...` measures projects that have run up to `evaluate`.
With no project, it runs the default pipeline on each log that LEAFCLICK_DATA holds, and on
the simulated news log.
"""

import argparse
import ast
import hashlib
import json
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from benchmarks.peers.problem import Log
from benchmarks.project import ROOT, is_present, project, repro
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.days import fractional_days
from leafclick.evaluation.intervals import Draws, gain, interval
from leafclick.features.refresh import schedule
from leafclick.logs.datasets.split import Split
from leafclick.schema import LABEL, SLATE, TIME, InputError, Schema, microseconds, value_columns
from leafclick.stages import paths
from leafclick.storage import read_json, write_json

# open_bandit's sample has 46 clicks, too few to compare anything.
LOGS = ["kuairand", "store_promotions", "criteo_attribution", "talkingdata", "avazu", "criteo"]
SIMULATED = ["simulated_news"]  # for slates, which none of those logs has
PEERS = {
    "counters": "LightGBM on counters",
    "lightgbm": "LightGBM",
    "vowpal_wabbit": "Vowpal Wabbit",
    "catboost": "CatBoost",
}
OURS = ["best", "trees", "lr"]
CACHE = ROOT / ".tools/peers"


class Result(NamedTuple):
    p: np.ndarray
    cpu: float | None  # seconds, tuning included


def main(projects: list[Path] | None = None) -> None:
    print("| Log | Model | NE | `best` is ahead by | 95% interval | CPU seconds |")
    print("|---|---|--:|--:|--:|--:|")
    leads = []
    for folder in projects or _default_projects():
        lead = _compare(folder)
        if not _is_simulated(folder):
            leads.append(lead)
    if leads:
        mean = f"{np.mean(leads):+.2%}"
        print(f"\nAgainst the best peer on each real log, `best` is ahead by {mean} on average.")


def _default_projects() -> Iterator[Path]:
    for name in [*filter(is_present, LOGS), *SIMULATED]:
        with project({"dataset": name}) as folder:
            repro(folder, "evaluate")
            yield folder


def _is_simulated(folder: Path) -> bool:
    return read_json(folder / paths.SUMMARY)["simulated"]


def _compare(folder: Path) -> float:
    """Print one log's rows, and return the lead of `best` over the best peer."""
    log, dataset = load(folder), params_of(folder)["dataset"]
    dataset += " (simulated)" if _is_simulated(folder) else ""
    bootstrap = bootstrap_of(log, folder)
    ours = pd.read_parquet(folder / paths.PREDICTIONS)
    assert np.array_equal(ours["label"], log.y[log.split.test])
    results = {f"`{name}`": Result(ours[name].to_numpy(), None) for name in OURS}
    results["`best`"] = results["`best`"]._replace(cpu=_pipeline_cpu(folder))
    results |= {title: peer(name, log) for name, title in PEERS.items()}
    ne = {name: bootstrap.ne(result.p) for name, result in results.items()}
    for name, result in results.items():
        lead = ["", ""] if name == "`best`" else _percentages(gain(ne["`best`"], ne[name]))
        cpu = "" if result.cpu is None else f"{result.cpu:.0f}"
        cells = dataset, name, f"{ne[name].estimate:.4f}", *lead, cpu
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


def params_of(folder: Path) -> dict:
    return yaml.safe_load((folder / "params.yaml").read_bytes())


def load(folder: Path) -> Log:
    """The project's rows and split, as raw columns with the hour and the slate's size."""
    schema = Schema(**read_json(folder / paths.SCHEMA))
    if schema.weighted:
        raise InputError(f"{folder} has weighted rows, which the peers are not set up for.")
    with chdir(folder):  # the peers read no text, so they get our score of it
        rows = pd.read_parquet(paths.scored_log())
    times = rows[TIME].to_numpy()
    kinds = {c: "category" if schema.roles[c] == "categorical" else float for c in schema.features}
    # The peers take no lists, so each combination of a list's values is a category to them.
    for name in sorted(set(chain(*schema.list_entities)) - set(schema.roles)):
        first, *others = (rows[column] for column in value_columns(name))
        rows[name], kinds[name] = first.str.cat(others, "|", "").where(first.notna()), "category"
    names = {column: f"x{k}" for k, column in enumerate(kinds)}  # peers refuse punctuation
    x = rows[list(names)].astype(kinds).rename(columns=names)  # the position is among these
    if schema.timezone:
        hours = pd.to_datetime(times, unit="us", utc=True).tz_convert(schema.timezone).hour
        x["hour"] = hours.to_numpy(float)
    if schema.slate:
        x["slate_size"] = rows.groupby(SLATE)[TIME].transform("size").fillna(1).astype(float)
    refresh = params_of(folder)["serving"]["refresh"]
    return Log(
        x=x,
        y=rows[LABEL].to_numpy(),
        split=Split(**read_json(folder / paths.SPLIT)),
        times=times,
        cutoffs=schedule(refresh, microseconds(schema.lag))(times),
        entities=[[names[c] for c in entity] for entity in schema.entities + schema.list_entities],
        user=names.get(schema.user),
        item=names.get(schema.item),
    )


def bootstrap_of(log: Log, folder: Path) -> Bootstrap:
    test, timezone = log.split.test, read_json(folder / paths.SCHEMA)["timezone"]
    users = log.x[log.user].cat.codes.to_numpy(int) + 1 if log.user else np.zeros(len(log.y), int)
    background, days = log.y[log.split.train].mean(), fractional_days(log.times[test], timezone)
    return Bootstrap(log.y[test], users[test], background, 1000, 0, days=days)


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
    """A digest of the peer's code, without its comments, and of all that it is given."""
    modules = [name, "problem", "lightgbm"] if name == "counters" else [name, "problem"]
    sources = (ROOT / f"benchmarks/peers/{module}.py" for module in modules)
    code = [ast.dump(ast.parse(path.read_bytes())) for path in sources]
    key = hashlib.sha256(repr((code, log.split.validation, log.user, log.item)).encode())
    key.update(pd.util.hash_pandas_object(log.x.assign(y=log.y)).to_numpy().tobytes())
    if name in ("counters", "vowpal_wabbit"):  # these learn while they serve
        key.update(repr(log.entities).encode() + log.times.tobytes() + log.cutoffs.tobytes())
    return key.hexdigest()[:16]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", type=Path)
    main(parser.parse_args().projects)
