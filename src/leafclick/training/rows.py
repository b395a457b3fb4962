"""Rows as learners and metrics take them: features, labels, weights, times, users and slates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from leafclick.evaluation.metrics import mean_log_loss
from leafclick.features.feature import Feature
from leafclick.sampling import SamplingConfig, reweighted, sample_rows, thinning_rate
from leafclick.schema import Array
from leafclick.storage import take

if TYPE_CHECKING:
    from leafclick.training.growing import SharedBins

PER_ROW = ("labels", "weights", "times", "users", "slates", "offsets")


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
    offsets: Array | None = None  # the score that boosting starts from
    negative_rate: float = 1.0  # the share of the non-clicks that sampling kept
    tuning_ratio: float | None = None
    bins: "SharedBins | None" = None  # of rows that include these, if many forests grow on them

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Array) -> Self:
        """Those that a slice, a mask or an array of row numbers picks."""
        positions = self.positions[rows] if isinstance(rows, slice) else self.position_array[rows]
        columns = {name: getattr(self, name) for name in PER_ROW}
        picked = {name: values[rows] for name, values in columns.items() if values is not None}
        return replace(self, positions=positions, **picked)

    @property
    def index(self) -> slice | Array:
        """The positions as an index. Consecutive ones are a slice, which copies nothing."""
        if isinstance(self.positions, range) and self.positions.step == 1:
            return slice(self.positions.start, self.positions.stop)
        return self.position_array

    @property
    def position_array(self) -> Array:
        if isinstance(self.positions, range):
            return np.arange(self.positions.start, self.positions.stop, self.positions.step)
        return self.positions

    @cached_property
    def matrix(self) -> Array:
        return take(self.source, self.index)

    @property
    def click_rate(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    def log_loss(self, log_odds: Array) -> float:
        return mean_log_loss(self.labels, log_odds, self.weights)

    def sampled(self, sampling: SamplingConfig, seed: int) -> Self:
        """The paper's samples. A model that is fitted on them corrects for `negative_rate`."""
        kept = sample_rows(self.labels, sampling, np.random.default_rng(seed), self.slates)
        sample = self if len(kept) == len(self) else self[kept]
        labels, weights = reweighted(sample.labels, sample.weights, sampling.negative_rate)
        return replace(
            sample,
            labels=labels,
            weights=weights,
            negative_rate=sampling.negative_rate,
            tuning_ratio=sampling.tuning_ratio,
        )

    def thinned(self, ratio: float | None, seed: int | None = None) -> Self:
        """Every click, and about `ratio` non-clicks for each. Their weights make up for those
        that are left out, so no correction is needed, and a penalty means what it did."""
        if (rate := thinning_rate(self.labels, ratio)) == 1:
            return self
        sampling = SamplingConfig(uniform_rate=1, negative_rate=rate)
        # The draws must differ from those of `sampled`, which use the seed alone.
        rng = np.random.default_rng(len(self) if seed is None else [len(self), seed + 1])
        sample = self[sample_rows(self.labels, sampling, rng)]
        weights = np.where(sample.labels, 1, 1 / rate)
        return replace(sample, weights=weights * (1 if sample.weights is None else sample.weights))

    def for_tuning(self) -> Self:
        """The rows to compare settings on."""
        return self.thinned(self.tuning_ratio)
