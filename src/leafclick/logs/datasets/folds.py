"""Rolling test periods before the log's own."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from leafclick.logs.datasets.slates import slate_starts
from leafclick.logs.datasets.split import Split, day_starts, require_both_labels
from leafclick.schema import LABEL, SLATE, TIME, NotEnoughData, Schema


def earlier_splits(log: Path, schema: Schema, last: Split, count: int) -> list[Split]:
    """Up to `count` splits, earliest first, each ending where the next one's test rows begin.

    Their validation and test parts have as many days, or rows, as those of `last`, and their
    training rows last at least as long as their test rows.
    """
    if not count:
        return []
    file = pq.ParquetFile(log)
    labels = file.read([LABEL])[0].to_numpy()
    if last.by == "days" and schema.timezone:
        starts = day_starts(file.read([TIME])[0].to_numpy(), schema.timezone)
    else:
        starts = slate_starts(file.read([SLATE])[0]) if schema.slate else np.arange(last.rows)
    validation, test = np.searchsorted(starts, [last.validation_start, last.test_start])
    step, splits = len(starts) - test, list[Split]()
    for back in range(step, min(count * step, validation - step) + 1, step):
        first, second, end = starts[[validation - back, test - back, test - back + step]]
        split = Split(by=last.by, validation_start=first, test_start=second, rows=end)
        try:
            require_both_labels(labels, split)
        except NotEnoughData:
            break
        splits.insert(0, split)
    return splits
