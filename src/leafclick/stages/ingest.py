"""Raw files, or the simulator, to one typed Parquet log in time order."""

import logging
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import pyarrow as pa

from leafclick.cluster.connection import open_pool
from leafclick.compute import ComputeConfig, run_all
from leafclick.config import Config
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import log_files, simulated_in
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.datasets.shown import one_row_per_item
from leafclick.logs.io.batch import file_batches
from leafclick.logs.simulator import ITEM_TABLE, parse_simulation, write_log
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, write_json

log = logging.getLogger(__name__)


def main(settings: Config) -> None:
    source = read_json(paths.DATA_FINGERPRINT)
    write_typed_log(settings, Dataset(**source["dataset"]), source.get("seed", 0), Path())


def write_typed_log(settings: Config, dataset: Dataset, seed: int, root: Path) -> None:
    """Write this stage's files under `root`. The seed is the simulator's."""
    raw_files = log_files(dataset) if dataset.simulate is None else ()
    limits = settings.section("compute", ComputeConfig)
    with (
        open_pool(limits, paths.ARTIFACTS.resolve(), *raw_files) as pool,
        atomic((root / paths.INGESTED).resolve()) as folder,
    ):
        folder.mkdir()
        if dataset.simulate is not None:
            raw = folder.parent / "simulated"
            simulation = parse_simulation(dataset.simulate, "The dataset file")
            run_all(pool, "simulating", partial(write_log, raw, simulation, seed))
            (raw / paths.TRUTH.name).rename(folder / paths.TRUTH.name)
            if (raw / ITEM_TABLE).exists():
                shutil.copy(raw / ITEM_TABLE, folder)
            dataset = simulated_in(dataset, raw)
        summary = ingest(dataset, folder / paths.LOG.name, pool)
        write_json(folder / paths.SCHEMA.name, dataset.meaning.model_dump(mode="json"))
        write_json(folder / paths.EXAMPLE.name, _example(dataset))
    about = {"simulated": dataset.simulate is not None, "credit": dataset.credit}
    write_json(root / paths.SUMMARY, about | summary)
    log.info("%s rows, %s clicks", f"{summary['rows']:,}", f"{summary['clicks']:,}")
    for warning in summary["warnings"]:
        log.warning("warning: %s", warning)


def _example(dataset: Dataset) -> dict[str, list[str | None]]:
    """The first raw rows, in the columns that scoring reads, as the served model's example."""
    with closing(file_batches(log_files(dataset)[0], dataset.read)) as batches:
        batch = next(batches).without_empty_rows().timed_by_path(dataset.time)
    if dataset.shown:
        batch = one_row_per_item(batch, dataset, 0, labelled=False)
    batch = batch.take(pa.arange(0, min(len(batch), 3)))
    return {
        name: [None if value is None else str(value) for value in batch.raw(name).to_pylist()]
        for name in dataset.inputs
        if batch.has(name)
    }
