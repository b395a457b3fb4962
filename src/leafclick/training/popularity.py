"""The baseline that most teams start from: an item's recent click rate, as it would be served."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from leafclick.evaluation.metrics import log_losses
from leafclick.features.keys import MISSING, keys_of
from leafclick.logs.datasets.ingested import read_log
from leafclick.schema import Array, Refresh, microseconds
from leafclick.training.data import TrainingData

WINDOWS = ("all", "30d", "7d", "3d", "1d", "6h", "3h", "1h", "15m")  # a tie goes to the first
SMOOTHINGS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 100_000)  # impressions


class Popularity(NamedTuple):
    p: Array  # for the test rows
    window: str
    smoothing: int
    validation_loss: float

    @property
    def chosen(self) -> dict[str, str | int]:
        return {"window": self.window, "smoothing": self.smoothing}


class Counts(NamedTuple):
    """For each row to score, the clicks and impressions in its window."""

    clicks: Array
    impressions: Array

    def rate(self, prior: Array | float, smoothing: float) -> Array:
        return (self.clicks + smoothing * prior) / (self.impressions + smoothing)


def popularity(data: TrainingData, log: Path, refresh: Refresh) -> Popularity:
    """An item's click rate in a window that ends at the newest known label.

    It leans on the rate of all items in that window, and that on the training rows' rate, each as
    if on `smoothing` impressions. Validation rows choose the window and the smoothing.
    """
    history, validation = _ItemHistory(data, log), data.validation
    known = data.labels_known(data.split.validation, refresh)
    background, losses = data.background_ctr, {}
    for window in WINDOWS:
        own, overall = history.counts(data.split.validation, known, window)
        for smoothing in SMOOTHINGS:
            p = own.rate(overall.rate(background, smoothing), smoothing)
            each = log_losses(validation.labels, p)
            losses[window, smoothing] = float(np.average(each, weights=validation.weights))
    window, smoothing = min(losses, key=losses.__getitem__)
    known = data.labels_known(data.split.test, refresh)
    own, overall = history.counts(data.split.test, known, window)
    p = own.rate(overall.rate(background, smoothing), smoothing)
    return Popularity(p, window, smoothing, losses[window, smoothing])


class _ItemHistory:
    """Running totals, so that a window's counts are the difference of two of them."""

    def __init__(self, data: TrainingData, log: Path) -> None:
        assert data.schema.item is not None
        rows = len(data.rows)
        tables = read_log(log, slice(0, rows), columns=[data.schema.item])
        keys = np.concatenate([keys_of(table.columns) for table in tables])
        self.times, self.has_item = data.times, keys != MISSING
        # Row r of item i gets the number i * rows + r, which sorts by item and then by time.
        self.item_offsets = np.unique(keys, return_inverse=True)[1] * rows
        self.by_item = np.sort(self.item_offsets + np.arange(rows))
        impressions = np.ones(rows) if data.rows.weights is None else data.rows.weights
        clicks, order = data.rows.labels * impressions, self.by_item % rows
        self.overall = _running(clicks, impressions)
        self.own = _running(clicks[order], impressions[order])

    def counts(self, part: slice, known: Array, window: str) -> tuple[Counts, Counts]:
        """Of each row's own item, and of all items, among the log's first `known` rows."""
        first = np.zeros_like(known)
        if window != "all":
            newest = self.times[np.maximum(known - 1, 0)]
            first = np.searchsorted(self.times, newest - microseconds(window), "right")
        offsets = self.item_offsets[part]
        start = np.searchsorted(self.by_item, offsets + first)
        stop = np.where(self.has_item[part], np.searchsorted(self.by_item, offsets + known), start)
        return _between(self.own, start, stop), _between(self.overall, first, known)


def _running(clicks: Array, impressions: Array) -> Counts:
    return Counts(np.r_[0, np.cumsum(clicks)], np.r_[0, np.cumsum(impressions)])


def _between(totals: Counts, start: Array, stop: Array) -> Counts:
    impressions = totals.impressions[stop] - totals.impressions[start]
    clicks = totals.clicks[stop] - totals.clicks[start]
    return Counts(np.minimum(clicks, impressions), impressions)  # rounding could exceed them
