"""A paired cluster bootstrap.

A measurement is an array of *draws*: its value on the rows as they are, then on each resample.
Every model meets the same resamples, so arithmetic on draws gives paired intervals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.schema import Array, Frozen

Draws = Array
USER_BUCKETS = 2000  # users are independent, so groups of users are too, and far cheaper
FEWEST_USERS = 50
TIME_BLOCKS = 100
AUC_BINS = 256


class EvaluationConfig(Frozen, frozen=True):
    resamples: int = Field(ge=100, le=10_000)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def interval(draws: Draws) -> Interval:
    """The estimate and its 95% percentile interval, widened if need be to hold the estimate."""
    estimate = float(draws[0])
    low, high = np.quantile(draws[np.isfinite(draws)], [0.025, 0.975])
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))


def gain(ne: Draws, against: Draws) -> Draws:
    """How much lower `ne` is, as a share of `against`."""
    return 1 - ne / against


class Bootstrap:
    """Resamples of the test rows, by user where there are enough and by block of time if not."""

    def __init__(
        self, labels: Array, users: Array, background_ctr: float, resamples: int, seed: int
    ) -> None:
        self.labels, self.background_ctr, self.seed = labels, background_ctr, seed
        self.unit, self.cluster = _clusters(users)
        n = self.cluster.max() + 1
        picked = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), resamples)
        self.counts = np.vstack([np.ones(n), picked])
        self.rows = self.total(np.ones(len(labels)))
        self.clicks = self.total(labels)

    def total(self, values: Array) -> Draws:
        return self.counts @ np.bincount(self.cluster, values)

    def ratio(self, above: Array, below: Array) -> Draws:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.total(above) / self.total(below)

    def ne(self, p: Array, among: Array | None = None) -> Draws:
        among = np.ones(len(p)) if among is None else among
        return self.ratio(log_losses(self.labels, p) * among, among) / entropy(self.background_ctr)

    def calibration(self, p: Array) -> Draws:
        return self.ratio(p, self.labels)

    def auc(self, p: Array) -> Draws:
        """Exact on the rows as they are; resamples move it by what they do to a binned AUC."""
        _, rank = np.unique(p, return_inverse=True)
        exact = _auc(np.bincount(rank, self.labels), np.bincount(rank, 1 - self.labels))
        cell = self.cluster * AUC_BINS + rank * AUC_BINS // (rank.max() + 1)
        size = self.counts.shape[1] * AUC_BINS
        clicks, others = (
            self.counts @ np.bincount(cell, kind, size).reshape(-1, AUC_BINS)
            for kind in (self.labels, 1 - self.labels)
        )
        binned = _auc(clicks, others)
        return np.clip(binned - binned[0] + exact, 0, 1)

    def metrics(self, p: Array) -> dict[str, Draws]:
        ne = self.ne(p)
        log_loss = ne * entropy(self.background_ctr)
        return {
            "ne": ne,
            "ne_test_ctr": log_loss / entropy(self.clicks / self.rows),
            "calibration": self.calibration(p),
            "log_loss": log_loss,
            "auc": self.auc(p),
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
        return np.r_[0, error * rng.standard_t(freedom, len(self.counts) - 1)]


def _clusters(users: Array) -> tuple[str, Array]:
    """Group rows by user key. A key of zero is an unknown user, whose rows go by time block."""
    block = np.arange(len(users)) * TIME_BLOCKS // len(users)
    bucket = (users % USER_BUCKETS).astype(np.int64)
    if len(np.unique(bucket)) < FEWEST_USERS:
        return "blocks of time", np.unique(block, return_inverse=True)[1]
    return "users", np.unique(np.where(users, bucket, -1 - block), return_inverse=True)[1]


def _auc(clicks: Array, others: Array) -> Array:
    """AUC from the counts of clicks and non-clicks at each score, lowest score first."""
    beaten = np.cumsum(others, axis=-1) - others / 2
    with np.errstate(invalid="ignore"):
        return (clicks * beaten).sum(axis=-1) / (clicks.sum(axis=-1) * others.sum(axis=-1))
