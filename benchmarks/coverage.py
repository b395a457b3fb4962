"""How often the 95% interval of a gain in NE covers the true gain, and how often it excludes zero.

Two simulated models see the true log-odds with errors. One also errs by user, on every day alike,
and with drift its error changes size from day to day. The true gain is that over all users and all
days, not only those of the test rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Interval, gain, interval, on_other_days
from leafclick.evaluation.metrics import log_losses
from leafclick.schema import Array

DRIFTS = {"none": 0.0, "mild": 0.15, "strong": 0.6}  # the spread of the error's daily size
METHODS = ("users alone", "these days", "other days")


class Performance(NamedTuple):
    coverage: float
    power: float  # how often the interval is above zero, as the true gain is
    width: float  # the median, against that of users alone on the same rows


def simulate(
    rng: np.random.Generator, days: int, drift: float, users: int = 300, daily: int = 2000
) -> tuple[Array, ...]:
    """Labels, users, times in days, and the two models' probabilities."""
    day, user = np.repeat(np.arange(days), daily), rng.integers(users, size=days * daily)
    log_odds = rng.normal(size=users)[user] + rng.normal(-1.5, 1, len(day))
    size = 0.6 * np.exp(rng.normal(0, drift / 2, days))[day]
    ours = log_odds + rng.normal(0, 0.4, users)[user] + size * rng.normal(size=len(day))
    theirs = log_odds + rng.normal(0, 0.9, len(day))
    labels = (rng.random(len(day)) < expit(log_odds)).astype(np.int8)
    return (
        labels,
        user.astype(np.uint64) + 1,
        np.arange(len(day)) / daily,
        expit(ours),
        expit(theirs),
    )


def coverage(days: int, drift: float, logs: int) -> dict[str, Performance]:
    """For each method that gives an interval with so many days."""
    rng = np.random.default_rng(days)
    labels, _, _, ours, theirs = simulate(rng, 10**6, drift, users=10**6, daily=2)
    truth = 1 - log_losses(labels, ours).mean() / log_losses(labels, theirs).mean()
    found = [_intervals(*simulate(rng, days, drift), seed=log) for log in range(logs)]
    users_alone = np.array([high - low for (_, low, high), *_ in found])
    performances = {}
    for method, intervals in zip(METHODS, zip(*found, strict=True), strict=True):
        if intervals[0] is not None:
            _, low, high = np.array(intervals).T
            performances[method] = Performance(
                coverage=np.mean((low <= truth) & (truth <= high)),
                power=np.mean(low > 0),
                width=np.median((high - low) / users_alone),
            )
    return performances


def _intervals(
    labels: Array, users: Array, day: Array, ours: Array, theirs: Array, seed: int
) -> tuple[Interval, Interval, Interval | None]:
    bootstraps = (Bootstrap(labels, users, 0.25, 300, seed, days=days) for days in (None, day))
    by_users, by_both = (gain(each.ne(ours), each.ne(theirs)) for each in bootstraps)
    return interval(by_users), interval(by_both), on_other_days(by_both)


def main() -> None:
    print("Each cell: coverage, power, and width against users alone.\n")
    print("| Test days | Drift | Users alone | These days | Other days |")
    print("|---|---|---|---|---|")
    for days in (2, 3, 9):
        for name, drift in DRIFTS.items():
            found = coverage(days, drift, logs=1000)
            cells = [
                "{:.0%}, {:.0%}, {:.1f}x".format(*found[method]) if method in found else "none"
                for method in METHODS
            ]
            print(f"| {days} | {name} | {' | '.join(cells)} |", flush=True)
