"""Metrics of the test rows as draws (see `intervals.py`), from a paired cluster bootstrap.

A user's rows resemble each other, so a resample picks whole *clusters* of users, with replacement.
Most metrics are ratios of sums. So each cluster is summed once, and one matrix product with the
number of times that each was picked gives every resample.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from leafclick.auc import auc_of_counts, below
from leafclick.evaluation.days import cut_into_blocks, fractional_days
from leafclick.evaluation.intervals import NOISE_PROBES, Draws
from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.evaluation.probes import Probes
from leafclick.evaluation.slates import slate_metrics, starts_of
from leafclick.schema import Array, Frozen

USER_BUCKETS = 2000  # users are independent, so groups of users are too, and far cheaper
FEWEST_USERS = 50
FEWEST_CLICKERS = 10  # clusters with a click; resampling fewer gives no interval worth the name
TIME_BLOCKS = 100
AUC_BINS = 256


class EvaluationConfig(Frozen, frozen=True):
    resamples: int = Field(ge=NOISE_PROBES, le=10_000)
    between_days: bool
    folds: int = Field(ge=1, le=20)

    def days(self, times: Array, timezone: str | None) -> Array | None:
        """The `days` to give a `Bootstrap` of rows with these times."""
        return fractional_days(times, timezone) if self.between_days else None


class Bootstrap:
    """Resamples of the test rows, by user where there are enough and by block of time if not.

    Parameters
    ----------
    labels : 0 or 1, or the share of a row's impressions that were clicked.
    users : keys, with zero for an unknown user.
    background_ctr : the click rate whose entropy divides the log loss in NE.
    weights : how many impressions each row stands for.
    slates : keys, with a slate's rows adjacent. `metrics` then has the ranking metrics too.
    days : see `fractional_days`. Intervals then count the variation over time too.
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
        self.clusters, self.resamples = len(present), resamples
        n = USER_BUCKETS + TIME_BLOCKS if aligned else self.clusters
        picked = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), resamples)
        picked = picked[:, present] if aligned else picked
        # How often each cluster counts: first in the rows as they are, then in each resample.
        self.counts = np.vstack([np.ones(self.clusters), picked])
        self.days, self.probes = 0, None
        if days is not None:
            block, blocks = cut_into_blocks(days, self.weights)
            self.days = blocks.days
            if len(blocks.starts) > 1:
                self.probes = Probes(blocks, block, self.cluster, self.counts[1:], seed)
        self.rows = self.total(np.ones(len(labels)))
        self.clicks = self.total(labels)

    def total(self, values: Array) -> Draws:
        """The weighted sum. Only ratios of totals have meaningful intervals."""
        return self.totals(values, np.zeros(len(values), int))[0]

    def totals(self, values: Array, group: Array) -> list[Draws]:
        """The weighted sum within each group of rows. Groups are numbered from zero."""
        weighted, groups = values * self.weights, group.max() + 1
        sums = np.bincount(group * self.clusters + self.cluster, weighted, groups * self.clusters)
        return self._draws(sums.reshape(groups, self.clusters) @ self.counts.T, weighted, group)

    def ratio(self, numerator: Array, denominator: Array) -> Draws:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.total(numerator) / self.total(denominator)

    def ne(self, p: Array, among: Array | None = None) -> Draws:
        among = np.ones(len(p)) if among is None else among
        return self.ratio(log_losses(self.labels, p) * among, among) / entropy(self.background_ctr)

    def calibration(self, p: Array, among: Array | float = 1.0) -> Draws:
        return self.ratio(p * among, self.labels * among)

    def auc(self, p: Array) -> Draws:
        """Exact on the rows as they are; resamples move it by what they do to a binned AUC."""
        _, rank = np.unique(p, return_inverse=True)
        clicked, unclicked = self.labels * self.weights, (1 - self.labels) * self.weights
        clicks, others = np.bincount(rank, clicked), np.bincount(rank, unclicked)
        exact = auc_of_counts(clicks, others)

        cell = self.cluster * AUC_BINS + rank * AUC_BINS // (rank.max() + 1)

        def histograms(weights: Array) -> Array:
            by_cluster = np.bincount(cell, weights, self.clusters * AUC_BINS)
            return self.counts @ by_cluster.reshape(self.clusters, AUC_BINS)

        binned = auc_of_counts(histograms(clicked), histograms(unclicked))
        resampled = np.clip(binned - binned[0] + exact, 0, 1)

        # AUC is no sum, so the probes use its influence function: for a click, the share of
        # non-clicks that it outranks, less the AUC; for a non-click, the share that outrank it.
        with np.errstate(invalid="ignore", divide="ignore"):
            influence = clicked * (below(others)[rank] / others.sum() - exact) / clicks.sum()
            influence += unclicked * (1 - below(clicks)[rank] / clicks.sum() - exact) / others.sum()
        [draws] = self._draws(resampled[None], influence, np.zeros(len(p), int))
        return draws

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
            "ne_test_ctr": log_loss / (self.clicks / self.rows).map(entropy),
            "calibration": self.calibration(p),
            "log_loss": log_loss,
            "auc": self.auc(p),
            **self.ranking(p),
        }

    def across_seeds(self, runs: Sequence[Draws]) -> Draws:
        """The mean of repeated fits, with that mean's standard error added to each resample."""
        estimates = np.array([run.estimate for run in runs])
        if np.ptp(estimates) == 0:
            return runs[0]
        mean = sum(runs[1:], start=runs[0]) / len(runs)
        if mean.is_exact:
            return mean
        return mean + self.noise(estimates.std(ddof=1) / np.sqrt(len(runs)), len(runs) - 1)

    def noise(self, error: float, freedom: int) -> Draws:
        """An uncertainty that resampling cannot see, to add to a measurement: Student's t with
        this standard error and these degrees of freedom, around an estimate of zero."""
        # Seeding by the error's bits keeps two such terms independent, and each repeatable.
        rng = np.random.default_rng([self.seed, int(np.float32(error).view(np.uint32))])
        return Draws.without_blocks(0.0, error * rng.standard_t(freedom, self.resamples))

    def _draws(self, values: Array, influence: Array, group: Array) -> list[Draws]:
        """Each group's draws, from its `values` under each row of `counts`.

        A row's `influence` is the derivative of its group's value by a factor on the row's weight.
        """
        estimates, resamples = values[:, 0], values[:, 1:]
        resamples[self._clickers(group) < FEWEST_CLICKERS] = np.nan
        if self.probes is None:
            return [Draws.without_blocks(e, r) for e, r in zip(estimates, resamples, strict=True)]
        by_block, by_noise = self.probes.shifts(influence, group)
        blocks = self.probes.blocks
        return [
            Draws(estimate, resamples[k], estimate + by_block[k], estimate + by_noise[k], blocks)
            for k, estimate in enumerate(estimates)
        ]

    def _clickers(self, group: Array) -> Array:
        """How many clusters have a click in each group."""
        clicked = self.labels > 0
        cells = np.unique(group[clicked] * self.clusters + self.cluster[clicked])
        return np.bincount(cells // self.clusters, minlength=group.max() + 1)


def _clusters(users: Array, slate_starts: Array | None) -> tuple[str, Array]:
    """What is resampled, in words, and each row's cluster.

    A key of zero is an unknown user, whose rows go by block of time. Those blocks get negative
    numbers, to keep them apart from the buckets of users.
    """
    row = np.arange(len(users))
    if slate_starts is not None:  # a slate stays whole
        row = np.repeat(slate_starts, np.diff(slate_starts, append=len(users)))
    users, block = users[row], row * TIME_BLOCKS // len(users)
    bucket = (users % USER_BUCKETS).astype(np.int64)
    if len(np.unique(bucket)) < FEWEST_USERS:
        return "blocks of time", block
    return "users", np.where(users, bucket, -1 - block)
