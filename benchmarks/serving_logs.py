"""A default model of each preset, with rows that it has not seen, for `serving.py`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from benchmarks.project import ROOT, project, repro
from leafclick.logs.datasets.dataset import Dataset, load_preset
from leafclick.logs.datasets.files import log_files, side_files, simulated_in
from leafclick.logs.io.batch import file_batches
from leafclick.logs.io.options import EPOCH_UNITS
from leafclick.logs.simulator import parse_simulation, write_log
from leafclick.schema import InputError

NAMES = [*sorted(path.stem for path in ROOT.glob("conf/datasets/*.yaml")), "tags"]
# Not the default: two forests that are not stopped early, with 500 trees of 12 leaves in all.
NAMES += ["simulated+500", "simulated_news+500"]
LARGE = {
    "best.recipes": ["averaged"],
    "best.trees.trees_on_lr": {},
    "linear.c": [0.001],
    "trees.max_trees": 250,
    "trees.patience": None,
    "trees.tuning": [],
    "normalizations": ["standard"],
}
ROWS, HELD_OUT = 100_000, 0.2  # the most rows of a log to use, and the share to keep for requests
# For a made-up log, the first and the last of the columns that each side table supplies.
SIDE_COLUMNS = {
    "kuairand": [("user_active_degree", "onehot_feat17"), ("author_id", "tag")],
    "open_bandit": [("item_feature_0", "item_feature_3")],
    "taobao": [("cate_id", "price"), ("cms_segid", "new_user_class_level")],
}


def prepare(name: str, folder: Path) -> None:
    """Write `model`, the later rows `requests.parquet`, and `source.txt` to say what they are."""
    folder.mkdir(parents=True, exist_ok=True)
    dataset, log, sides, source = _log(name.removesuffix("+500"), folder)
    cut = round(len(log) * (1 - HELD_OUT))
    pq.write_table(log[:cut], folder / "log.parquet")
    pq.write_table(log[cut:], folder / "requests.parquet")
    declared = dataset.model_dump(mode="json", exclude_defaults=True, exclude={"simulate"})
    declared["files"] = [str(folder / "log.parquet")]
    for side, path in zip(declared.get("side_tables", []), sides, strict=True):
        side["file"] = str(path)
    with project({"dataset": "served"} | (LARGE if name.endswith("+500") else {})) as root:
        (root / "conf/datasets/served.yaml").write_text(json.dumps(declared))
        repro(root, "package")
        shutil.copytree(root / "artifacts/model", folder / "model")
    (folder / "source.txt").write_text(source)


def written(times: pd.Series, dataset: Dataset) -> pd.Series:
    """UTC times as the dataset's log writes them."""
    format = dataset.time.format
    if format in EPOCH_UNITS:
        return times.dt.as_unit("ns").astype("int64") // EPOCH_UNITS[format]
    pattern = "%Y-%m-%dT%H:%M:%S.%f" if format == "iso" else format
    return times.dt.tz_convert(dataset.time.zone).dt.strftime(pattern)


def _log(name: str, folder: Path) -> tuple[Dataset, pa.Table, list[Path], str]:
    if name == "tags":
        return _with_tags(*_log("simulated", folder)[:2])
    dataset = load_preset(name)
    if dataset.simulate:
        write_log(folder, parse_simulation(dataset.simulate | {"rows": ROWS}, name), seed=0)
        sides = side_files(simulated_in(dataset, folder))
        return dataset, pq.read_table(folder / "log.parquet"), sides, "simulated"
    try:
        path, sides = log_files(dataset)[0], side_files(dataset)
    except InputError:
        return dataset, *_made_up(dataset, SIDE_COLUMNS.get(name, []), folder), "made up"
    tables = []
    for batch in file_batches(path, dataset.read):
        tables.append(batch.timed_by_path(dataset.time).table)
        if batch.start + len(batch) >= ROWS:
            break
    return dataset, pa.concat_tables(tables)[:ROWS], sides, "real"


def _with_tags(dataset: Dataset, log: pa.Table) -> tuple[Dataset, pa.Table, list[Path], str]:
    """Each ad gets up to five of 200 tags, in a `multi` column."""
    rng, ads = np.random.default_rng(0), log["ad_id"].to_pylist()
    tags = {
        ad: [f"tag{k}" for k in rng.zipf(1.3, rng.integers(6)) % 200] for ad in dict.fromkeys(ads)
    }
    dataset = dataset.model_copy(update={"columns": dataset.columns | {"tags": "multi"}})
    return dataset, log.append_column("tags", pa.array(map(tags.get, ads))), [], "simulated"


def _made_up(
    dataset: Dataset, spans: list[tuple[str, str]], folder: Path
) -> tuple[pa.Table, list[Path]]:
    """Random values in the preset's columns, each with a small effect on the clicks."""
    rng, rows, names = np.random.default_rng(0), ROWS // 2, list(dataset.features)
    ids = {entity[0] for entity in dataset.entities}
    log = pd.DataFrame(
        {name: rng.zipf(1.2, rows) % (20_000 if name in ids else 50) for name in names}
    )
    supplied = [names[names.index(first) : names.index(last) + 1] for first, last in spans]
    paths = [folder / f"side{k}.parquet" for k in range(len(spans))]
    for side, columns, path in zip(dataset.side_tables, supplied, paths, strict=True):
        table = log.groupby(side.key)[columns].first()
        log[columns] = table.loc[log[side.key]].to_numpy()
        table.rename_axis(side.own_key or side.key).reset_index().to_parquet(path)
    effects = sum(rng.normal(0, 0.25, 20_000)[log[name]] for name in names)
    log[dataset.label] = rng.random(rows) < expit(effects - effects.mean() - 2.5)
    if dataset.time:
        times = pd.date_range("2026-01-01", "2026-01-10 23:00", rows, tz="UTC").to_series()
        log[dataset.time.column] = written(times, dataset).to_numpy()
    log = log.drop(columns=[name for columns in supplied for name in columns])
    return pa.table(log), paths
