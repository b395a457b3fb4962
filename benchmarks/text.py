"""A request to a model with text or vectors, beside one to the same model without: CPU time."""

import tempfile
import warnings
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.project import ONE_THREAD, project, repro
from benchmarks.side_tables import in_turns
from benchmarks.timing import duration
from leafclick import load_model
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import parse_simulation, write_log
from leafclick.model.model import Model

CANDIDATES, REQUESTS, ROWS, DIMENSIONS = 50, 500, 30_000, 384
# Every model is a forest of one size, so that only the columns differ.
SAME_FOREST = {"trees.max_trees": 100, "trees.patience": None, "trees.tuning": []}
SAME_FOREST |= {"best.recipes": ["trees"], "normalizations": ["standard"], "linear.c": [0.001]}


def trained(logs: Path, title: str, embedding: str) -> Model:
    """On the simulated news site, with these roles for two columns of its table of articles."""
    dataset = {
        "simulate": None,
        "files": [str(logs / "log.parquet")],
        "side_tables": [{"file": str(logs / "articles.parquet"), "key": "article_id"}],
        "columns.title": title,
        "columns.embedding": embedding,
    }
    with project(ONE_THREAD | SAME_FOREST | {"dataset": "simulated_news"}, dataset) as folder:
        repro(folder, "package")
        return load_model(folder / "artifacts/model")


def scoring(model: Model, row: dict, candidate: Callable[[int], dict], items: int) -> Callable:
    """Each call scores other candidates."""
    rng = np.random.default_rng(0)
    drawn = [rng.choice(items, CANDIDATES, replace=False) for _ in range(REQUESTS)]
    requests = iter([[row | candidate(item) for item in some] for some in drawn])
    return lambda: model.predict_proba(next(requests))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        logs, settings = Path(temporary, "logs"), load_preset("simulated_news").simulate
        write_log(logs, parse_simulation(settings | {"rows": ROWS}, "simulated_news"), 0)
        articles = pd.read_parquet(logs / "articles.parquet")
        vectors = np.random.default_rng(0).normal(size=(len(articles), DIMENSIONS)).astype("f4")
        articles.assign(embedding=list(vectors)).to_parquet(logs / "articles.parquet")
        plain, text = trained(logs, "ignore", "ignore"), trained(logs, "text", "ignore")
        both = trained(logs, "text", "vector")
        row = pq.read_table(logs / "log.parquet").to_pylist()[-1] | {"time": plain.as_of}
    ids, titles, serial = articles["article_id"].tolist(), articles["title"].tolist(), count()

    def by_id(item: int) -> dict:
        return {"article_id": ids[item]}

    cases = {
        "No text": (plain, by_id),
        "Titles in a side table": (text, by_id),
        f"Titles and vectors of {DIMENSIONS} in a side table": (both, by_id),
        "Titles in the request": (text, lambda k: by_id(k) | {"title": titles[k]}),
        "Titles in the request, each new to the process": (
            text,
            lambda k: by_id(k) | {"title": f"{titles[k]} {next(serial)}"},
        ),
        "Vectors in the request": (both, lambda k: by_id(k) | {"embedding": vectors[k]}),
    }
    with warnings.catch_warnings(action="ignore"):  # most articles drawn are too old to be known
        works = [scoring(model, row, candidate, len(ids)) for model, candidate in cases.values()]
        seconds = in_turns(works, REQUESTS)
    print(f"| {CANDIDATES} candidates | Time | Ratio |\n|---|--:|--:|")
    for name, own in zip(cases, seconds, strict=True):
        print(f"| {name} | {duration(own)} | {own / seconds[0]:.2f} |")
