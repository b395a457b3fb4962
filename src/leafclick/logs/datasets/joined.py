"""Rows that the joiner has labelled, in the layout of a dataset's own log."""

import logging
import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io.batch import Batch

log = logging.getLogger(__name__)


def with_labels(batch: Batch, labels: pa.Array, ids: pa.Array, dataset: Dataset) -> Batch:
    """Single impressions, with their labels and weights as the log has them.

    If the log holds only a share of its non-clicks, then so must these rows, since each non-click
    is read as standing for several. Their `ids` decide which stay.
    """
    columns = {dataset.label: labels}
    for name in filter(None, (dataset.weight, dataset.impressions)):
        if not batch.has(name):
            columns[name] = pa.repeat(1, len(batch))
    batch = batch.with_columns(columns)
    if dataset.negative_rate == 1:
        return batch
    draws = np.array([zlib.crc32(id.encode()) for id in ids.to_pylist()]) / 2**32
    kept = np.flatnonzero((labels.to_numpy() == 1) | (draws < dataset.negative_rate))
    log.info(
        "%s: kept %s of %s rows, to sample the non-clicks at the dataset's negative_rate.",
        batch.source,
        f"{len(kept):,}",
        f"{len(batch):,}",
    )
    return batch.take(pa.array(kept))


def under_own_names(batch: Batch, dataset: Dataset) -> Batch:
    """`leafclick join` calls its columns `label` and `time`, whatever the log calls them. Any other
    batch is returned as it is."""
    time = dataset.time
    is_joined = {"request_id", "time", "label"} <= set(batch.names)
    if not is_joined or all(map(batch.has, [dataset.label, *(time.columns if time else ())])):
        return batch
    if not pa.types.is_timestamp(batch.raw("time").type) or batch.raw("label").type != pa.int8():
        return batch
    columns = {}
    if time and time.time_of_day:
        local = pc.local_timestamp(batch.raw("time").cast(pa.timestamp("us", time.zone)))
        columns[time.column] = local.cast(pa.date32())
        columns[time.time_of_day] = local.cast(pa.time64("us")).cast(pa.string())
    elif time:
        columns[time.column] = batch.raw("time")
    unlabelled = replace(batch, table=batch.table.drop_columns("label")).with_columns(columns)
    return with_labels(unlabelled, batch.raw("label"), batch.raw("request_id"), dataset)
