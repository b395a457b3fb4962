"""Metrics of the test rows as draws (see `intervals.py`), from a paired cluster bootstrap."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from leafclick.auc import auc_of_counts, below
from leafclick.evaluation.days import DayProbes, local_days
from leafclick.evaluation.intervals import NOISE_PROBES, PROBES, Draws, as_draws
from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.evaluation.slates import slate_metrics, starts_of
from leafclick.schema import Array, Frozen

USER_BUCKETS = 2000  # users are independent, so groups of users are too, and far cheaper
FEWEST_USERS = 50
TIME_BLOCKS = 100
AUC_BINS = 256


class EvaluationConfig(Frozen, frozen=True):
    resamples: int = Field(ge=NOISE_PROBES, le=10_000)
    between_days: bool
    folds: int = Field(ge=1, le=20)

    def days(self, times: Array, timezone: str | None) -> Array | None:
        """The `days` to give a `Bootstrap` of rows with these times."""
        return local_days(times, timezone) if self.between_days else None


class Bootstrap:
    """Resamples of the test rows, by user where there are enough and by block of time if not.

    Parameters
    ----------
    labels : 0 or 1, or the share of a row's impressions that were clicked.
    users : keys, with zero for an unknown user.
    background_ctr : the click rate whose entropy divides the log loss in NE.
    weights : how many impressions each row stands for.
    slates : keys, with a slate's rows adjacent. `metrics` then has the ranking metrics too.
    days : an integer for each row. Intervals then count the variation between days too.
    aligned : resample each user alike whichever rows are given, so that folds can be pooled.
    """

    def __init__(
        self,
        labels: Array,
        users: Array,
        background_ctr: float,
        resamples: int,
        seed: int,
        *,
        weights: Array | None = None,
        slates: Array | None = None,
        days: Array | None = None,
        aligned: bool = False,
    ) -> None:
        self.labels, self.background_ctr, self.seed = labels, background_ctr, seed
        self.weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
        self.slate_starts = None if slates is None else starts_of(slates)
        self.unit, buckets = _clusters(users, self.slate_starts)
        present, self.cluster = np.unique(buckets, return_inverse=True)
        n = USER_BUCKETS + TIME_BLOCKS if aligned else len(present)
        picked = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), resamples)
        self.counts = np.vstack([np.ones(len(present)), picked[:, present] if aligned else picked])
        self.days = 0 if days is None else len(np.unique(days))
        self.probes = None
        if days is not None and self.days > 1:
            self.probes = DayProbes(days, self.weights, self.cluster, self.counts, seed)
        self.rows = self.total(np.ones(len(labels)))
        self.clicks = self.total(labels)

    @property
    def day_weights(self) -> Array:
        """The impressions of each day that has a probe; of all rows, if none has."""
        return self.rows[:1] if self.probes is None else self.probes.weights

    def total(self, values: Array) -> Draws:
        """The weighted sum. Only ratios of totals have meaningful intervals."""
        return self.totals(values, np.zeros(len(values), int))[0]

    def totals(self, values: Array, group: Array) -> Array:
        """A row of draws for each group, numbered from zero."""
        weighted, width = values * self.weights, self.counts.shape[1]
        sums = np.bincount(group * width + self.cluster, weighted, (group.max() + 1) * width)
        return self._probed(sums.reshape(-1, width) @ self.counts.T, weighted, group)

    def ratio(self, above: Array, below: Array) -> Draws:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.total(above) / self.total(below)

    def ne(self, p: Array, among: Array | None = None) -> Draws:
        among = np.ones(len(p)) if among is None else among
        return self.ratio(log_losses(self.labels, p) * among, among) / entropy(self.background_ctr)

    def calibration(self, p: Array, among: Array | float = 1.0) -> Draws:
        return self.ratio(p * among, self.labels * among)

    def auc(self, p: Array) -> Draws:
        """Exact on the rows as they are; resamples move it by what they do to a binned AUC."""
        _, rank = np.unique(p, return_inverse=True)
        kinds = (self.labels * self.weights, (1 - self.labels) * self.weights)
        clicks, others = (np.bincount(rank, kind) for kind in kinds)
        exact = auc_of_counts(clicks, others)
        cell = self.cluster * AUC_BINS + rank * AUC_BINS // (rank.max() + 1)
        size = self.counts.shape[1] * AUC_BINS
        binned = auc_of_counts(
            *(self.counts @ np.bincount(cell, kind, size).reshape(-1, AUC_BINS) for kind in kinds)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            influence = kinds[0] * (below(others)[rank] / others.sum() - exact) / clicks.sum()
            influence += kinds[1] * (1 - below(clicks)[rank] / clicks.sum() - exact) / others.sum()
        resampled = np.clip(binned - binned[0] + exact, 0, 1)
        return self._probed(resampled[None], influence, np.zeros(len(p), int))[0]

    def ranking(self, p: Array) -> dict[str, Draws]:
        """Means over the slates that have each metric. A slate weighs as its lightest row."""
        if (starts := self.slate_starts) is None:
            return {}
        means = {}
        for name, values in slate_metrics(self.labels, p, starts).items():
            if (defined := np.isfinite(values)).any():
                counted, scores = np.zeros((2, len(p)))
                weight = np.minimum.reduceat(self.weights, starts) / self.weights[starts]
                counted[starts], scores[starts] = defined * weight, np.nan_to_num(values) * weight
                means[name] = self.ratio(scores, counted)
        return means

    def metrics(self, p: Array) -> dict[str, Draws]:
        ne = self.ne(p)
        log_loss = ne * entropy(self.background_ctr)
        return {
            "ne": ne,
            "ne_test_ctr": log_loss / entropy(self.clicks / self.rows),
            "calibration": self.calibration(p),
            "log_loss": log_loss,
            "auc": self.auc(p),
            **self.ranking(p),
        }

    def across_seeds(self, runs: Sequence[Draws]) -> Draws:
        """The mean of repeated fits, with the uncertainty of that mean added to each resample."""
        mean = np.mean(runs, axis=0)
        estimates = np.array([run[0] for run in runs])
        if np.ptp(estimates) == 0:
            return np.asarray(runs[0])
        error = estimates.std(ddof=1) / np.sqrt(len(runs))
        return mean + self.noise(error, len(runs) - 1)

    def noise(self, error: float, freedom: int) -> Draws:
        """Draws around zero from Student's t, independent of the resamples and of other noise."""
        rng = np.random.default_rng([self.seed, int(np.float32(error).view(np.uint32))])
        return as_draws(0, error * rng.standard_t(freedom, len(self.counts) - 1))

    def _probed(self, resampled: Array, influence: Array, group: Array) -> Array:
        """Append the probes, given the derivative by each row's relative weight."""
        shifts = np.zeros(PROBES) if self.probes is None else self.probes.shifts(influence, group)
        return np.hstack([resampled, resampled[:, :1] + shifts])


def _clusters(users: Array, slate_starts: Array | None) -> tuple[str, Array]:
    """Group rows by user key. A key of zero is an unknown user, whose rows go by time block."""
    row = np.arange(len(users))
    if slate_starts is not None:  # a slate stays whole
        row = np.repeat(slate_starts, np.diff(slate_starts, append=len(users)))
    users, block = users[row], row * TIME_BLOCKS // len(users)
    bucket = (users % USER_BUCKETS).astype(np.int64)
    if len(np.unique(bucket)) < FEWEST_USERS:
        return "blocks of time", block
    return "users", np.where(users, bucket, -1 - block)
