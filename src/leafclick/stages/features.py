"""The feature matrix, written chunk by chunk, and the featurizer that a saved model carries."""

import logging
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from leafclick import compute
from leafclick.config import Config
from leafclick.features.featurizer import FeatureConfig, Featurizer
from leafclick.features.keys import keys_of
from leafclick.logs.datasets.split import Split
from leafclick.model.prepared import Prepared
from leafclick.schema import LABEL, TIME, Schema
from leafclick.stages import paths
from leafclick.storage import atomic, chunks, read_json

log = logging.getLogger(__name__)


def main(settings: Config) -> None:
    featuring = settings.section("features", FeatureConfig)
    schema, split = Schema(**read_json(paths.SCHEMA)), Split(**read_json(paths.SPLIT))
    featurizer = Featurizer.fit(paths.LOG, split.validation_start, schema, featuring)
    with atomic(paths.FEATURES) as folder, atomic(paths.FEATURIZER) as saved:
        prepared = Prepared.allocate(folder, featurizer.features, schema, split)
        for start, table in _tables(split, len(featurizer.features)):
            if start == split.test_start and featuring.counters == "test_start":
                featurizer.advanced_to(table[TIME][0].as_py()).save(saved)
            featurizer = featurizer.including(table)
            _fill(prepared, start, table, featurizer)
            log.info("features: %s of %s rows", f"{start + len(table):,}", f"{split.rows:,}")
        if featuring.counters == "log_end":
            featurizer.advanced_to(featurizer.history.as_of + 1).save(saved)


def _tables(split: Split, features: int) -> Iterator[tuple[int, pa.Table]]:
    """The log in chunks that fit the memory setting, one of which begins at the test rows."""
    start, size = 0, compute.memory() // (64 * features)
    for batch in pq.ParquetFile(paths.LOG, pre_buffer=False).iter_batches(size):
        cut = max(split.test_start - start, 0)
        for part in filter(len, (batch[:cut], batch[cut:])):
            yield start, pa.table(part)
            start += len(part)


def _fill(prepared: Prepared, start: int, table: pa.Table, featurizer: Featurizer) -> None:
    rows, matrix = slice(start, start + len(table)), featurizer.transform(table)
    for part in chunks(len(table), 2048):  # a transposing copy is fastest in small pieces
        prepared.matrix[rows][part] = matrix[part]
    prepared.labels[rows] = table[LABEL].to_numpy()
    prepared.times[rows] = table[TIME].to_numpy()
    if prepared.schema.user:
        prepared.users[rows] = keys_of([table[prepared.schema.user]])
