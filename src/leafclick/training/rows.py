"""Rows as learners and metrics take them: features, labels, weights, times, users and slates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leafclick.evaluation.metrics import mean_log_loss
from leafclick.features.feature import Feature
from leafclick.sampling import SamplingConfig, reweighted, sample_rows, tuning_rate
from leafclick.schema import Array
from leafclick.storage import take

PER_ROW = ("labels", "weights", "times", "users", "slates")


@dataclass(frozen=True)
class Rows:
    """Some rows of a feature matrix, which may be on disk and is read only when it is needed."""

    features: Sequence[Feature]
    source: Array
    positions: range | Array  # of these rows in `source`
    labels: Array  # 0 or 1, or the share of a row's impressions that were clicked
    weights: Array | None = None
    times: Array | None = None
    users: Array | None = None  # keys; zero where the user is unknown
    slates: Array | None = None  # keys; a slate's rows are adjacent
    negative_rate: float = 1.0  # the share of the non-clicks that sampling kept
    tuning_ratio: float | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Array) -> Self:
        positions: Any = self.positions
        fancy = isinstance(positions, range) and not isinstance(rows, slice)
        positions = positions.start + rows if fancy else positions[rows]
        parts = {name: getattr(self, name) for name in PER_ROW}
        chosen = {name: values[rows] for name, values in parts.items() if values is not None}
        return replace(self, positions=positions, **chosen)

    @property
    def index(self) -> slice | Array:
        """The positions as an index. A slice copies nothing."""
        places = self.positions
        return slice(places.start, places.stop) if isinstance(places, range) else places

    @cached_property
    def matrix(self) -> Array:
        return take(self.source, self.index)

    @property
    def click_rate(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    def log_loss(self, log_odds: Array) -> float:
        return mean_log_loss(self.labels, log_odds, self.weights)

    def sampled(self, sampling: SamplingConfig, seed: int) -> Self:
        kept = sample_rows(self.labels, sampling, np.random.default_rng(seed), self.slates)
        sample = self if len(kept) == len(self) else self[kept]
        labels, weights = reweighted(sample.labels, sample.weights, sampling.negative_rate)
        rates = sampling.model_dump(include={"negative_rate", "tuning_ratio"})
        return replace(sample, labels=labels, weights=weights, **rates)

    def for_tuning(self) -> Self:
        """The rows to compare settings on. Their weights make up for those that are left out, so
        a penalty means the same here as on every row."""
        if (rate := tuning_rate(self.labels, self.tuning_ratio)) == 1:
            return self
        sampling = SamplingConfig(uniform_rate=1, negative_rate=rate)
        rng = np.random.default_rng(len(self))  # unlike the draws that chose these rows
        sample = self[sample_rows(self.labels, sampling, rng)]
        weights = np.where(sample.labels, 1, 1 / rate)
        return replace(sample, weights=weights * (1 if sample.weights is None else sample.weights))
