"""The lines with which a report of counts adds up its rows. Left in, they double every count."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io.batch import Batch
from leafclick.schema import Array

_WORDS = "totals?|totale|totaal|sum|summe|gesamt|合計|总计"
_TOTAL = rf"(?i)^\s*(grand |overall |report )?({_WORDS})\s*([-:(].*)?$"


def named_totals(batch: Batch) -> Array:
    """Which rows have a cell such as `Total` or `Total: Search`. So may an advertiser's."""
    named = np.zeros(len(batch), bool)
    for column in _text_columns(batch):
        named |= pc.match_substring_regex(column, _TOTAL).fill_null(False).to_numpy()
    return named


def total_lines(batch: Batch, clicks: Array, impressions: Array) -> Array:
    """The first or the last rows of a batch, if they are named as totals and count at least what
    the other rows do; or if one has a blank cell, and counts exactly what the others do."""
    clicks, impressions = np.nan_to_num(clicks), np.nan_to_num(impressions)
    named = named_totals(batch)
    totals = np.logical_and.accumulate(named) | np.logical_and.accumulate(named[::-1])[::-1]
    rest_of_report = (~totals).sum() > 1 or batch.start > 0
    if totals.any() and rest_of_report and impressions[totals].max() >= impressions[~totals].sum():
        return totals
    totals[:] = False
    for row in (0, -1) if len(batch) > 3 else ():
        is_sum = all(2 * counts[row] == counts.sum() > 0 for counts in (clicks, impressions))
        totals[row] = is_sum and any(c.null_count == 1 and not c[row].is_valid for c in batch.table)
    return totals


def _text_columns(batch: Batch) -> list[pa.ChunkedArray]:
    return [c for c in batch.table.columns if c.type in (pa.string(), pa.large_string())]
