"""A model whose side table has a million items, beside one whose table has a thousand."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.hourly import updated
from benchmarks.timing import cpu_seconds, duration
from leafclick import load_model
from leafclick.deployment.operations import deploy
from leafclick.logs.datasets.dataset import SideTable, load_preset
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.model.model import Model
from leafclick.stream.example import fit

SIZES = (1_000, 1_000_000)
CANDIDATES, REQUESTS, HOURS, NEW_EACH_HOUR, ROWS_A_DAY = 50, 500, 6, 100, 24_000
COLUMNS = {"brand": "categorical", "shelf": "categorical", "list_price": "numeric", "tags": "multi"}


def items(first: int, count: int) -> pd.DataFrame:
    rng, tags = np.random.default_rng(first), [f"tag{k}" for k in range(32)]
    tag_lists = np.array(["|".join(rng.choice(tags, 3)) for _ in range(5000)])
    return pd.DataFrame(
        {
            "ad_id": np.arange(first, first + count),
            "brand": rng.integers(0, 5000, count),
            "shelf": rng.integers(0, 40, count),
            "list_price": rng.integers(100, 100_000, count) / 100,
            "tags": rng.choice(tag_lists, count),
        }
    )


def deployments(scratch: Path) -> tuple[list[Path], pd.DataFrame]:
    """The same model with a table of each size, and the day that follows it."""
    preset = load_preset("simulated")
    simulation = Simulation(**preset.simulate | {"days": 3, "rows": 3 * ROWS_A_DAY})
    *earlier, later = (
        rows.assign(ad_id=pd.factorize(rows["ad_id"])[0] % min(SIZES))
        for rows, _ in simulate_days(simulation, 0)
    )
    tags = {"tags": tuple(f"tag{k}" for k in range(32))}
    dataset = preset.model_copy(update={"columns": preset.columns | COLUMNS, "common_values": tags})
    model = fit(dataset, pd.concat(earlier).merge(items(0, min(SIZES)), "left", on="ad_id"), 0)
    for size in SIZES:
        items(0, size).to_parquet(file := scratch / "items.parquet")
        tables = (SideTable(file=file, key="ad_id"),)
        dataset = dataset.model_copy(update={"side_tables": tables})
        with_table = replace(model, dataset=dataset, side_tables=load_side_tables(dataset))
        deploy(with_table, scratch / str(size))
    return [scratch / str(size) for size in SIZES], later


def in_turns(works: list[Callable[[], object]], rounds: int) -> list[float]:
    times = [[cpu_seconds(work) for work in works] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def scoring(model: Model, row: dict, among: int) -> Callable[[], object]:
    """Each call scores other candidates, drawn evenly from the first items."""
    drawn = np.random.default_rng(0).integers(0, among, (REQUESTS, CANDIDATES)).tolist()
    requests = iter([[row | {"ad_id": ad} for ad in ads] for ads in drawn])
    return lambda: model.predict_proba(next(requests))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        folders, day = deployments(scratch)
        hours, commands = [rows for _, rows in day.groupby(day["time"].dt.hour)], []
        for hour in range(HOURS):
            new = items(max(SIZES) + hour * NEW_EACH_HOUR, NEW_EACH_HOUR)
            new.to_parquet(side := scratch / "new.parquet")
            hours[hour].to_parquet(file := scratch / "hour.parquet")
            commands.append([updated(folder, file, "--side", side) for folder in folders])
        row, models = hours[HOURS].to_dict("records")[0], list(map(load_model, folders))

        def first_request(folder: Path) -> None:
            load_model(folder).predict_proba([row | {"ad_id": ad} for ad in range(CANDIDATES)])

        seconds = {
            "Loading, and a first request": in_turns(
                [partial(first_request, f) for f in folders], 9
            ),
            f"{CANDIDATES} candidates among 1,000 items": in_turns(
                [scoring(model, row, min(SIZES)) for model in models], REQUESTS
            ),
            f"{CANDIDATES} candidates among all the items": in_turns(
                [scoring(model, row, n) for model, n in zip(models, SIZES, strict=True)], REQUESTS
            ),
            f"`update_side_table`, {NEW_EACH_HOUR} items": in_turns(
                [partial(model.update_side_table, items(10**7, NEW_EACH_HOUR)) for model in models],
                9,
            ),
        }
    print(f"| | {SIZES[0]:,} items | {SIZES[1]:,} items | Ratio |\n|---|--:|--:|--:|")
    for what, (small, large) in seconds.items():
        print(f"| {what} | {duration(small)} | {duration(large)} | {large / small:.2f} |")
    costs = np.mean(commands[1:], axis=0).T  # the first hour may compile kernels
    for what, (small, large) in zip(["CPU seconds", "peak MB", "MB written"], costs, strict=True):
        figures = f"{small:.1f} | {large:.1f} | {large / small:.2f}"
        print(f"| An hour's `update --side`, {what} | {figures} |")
