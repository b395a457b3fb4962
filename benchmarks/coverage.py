"""How often the 95% interval of a gain in NE covers the true gain, on simulated predictions.

Two models see the true log-odds with errors. One also errs by user, on every day alike, and with
drift its error changes size from day to day. The true gain is that over all users and all days.
"""

import numpy as np
from scipy.special import expit

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import gain, interval
from leafclick.evaluation.metrics import log_losses
from leafclick.schema import Array

DRIFTS = {"none": 0.0, "mild": 0.15, "strong": 0.6}  # the spread of the error's daily size


def simulate(
    rng: np.random.Generator, days: int, drift: float, users: int = 300, daily: int = 2000
) -> tuple[Array, ...]:
    """Labels, users, days, and the two models' probabilities."""
    day, user = np.repeat(np.arange(days), daily), rng.integers(users, size=days * daily)
    log_odds = rng.normal(size=users)[user] + rng.normal(-1.5, 1, len(day))
    size = 0.6 * np.exp(rng.normal(0, drift / 2, days))[day]
    ours = log_odds + rng.normal(0, 0.4, users)[user] + size * rng.normal(size=len(day))
    theirs = log_odds + rng.normal(0, 0.9, len(day))
    labels = (rng.random(len(day)) < expit(log_odds)).astype(np.int8)
    return labels, user.astype(np.uint64) + 1, day, expit(ours), expit(theirs)


def coverage(days: int, drift: float, logs: int) -> tuple[float, float, float]:
    """By users alone, and with days too; then the median ratio of the two intervals' widths."""
    rng = np.random.default_rng(days)
    labels, _, _, ours, theirs = simulate(rng, 10**6, drift, users=10**6, daily=2)
    truth = 1 - log_losses(labels, ours).mean() / log_losses(labels, theirs).mean()
    bounds = np.empty((2, logs, 2))
    for log in range(logs):
        labels, users, day, ours, theirs = simulate(rng, days, drift)
        for counted, given in enumerate((None, day)):
            bootstrap = Bootstrap(labels, users, 0.25, 300, log, days=given)
            bounds[counted, log] = interval(gain(bootstrap.ne(ours), bootstrap.ne(theirs)))[1:]
    covered = ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean(axis=1)
    widths = np.ptp(bounds, axis=2)
    return covered[0], covered[1], float(np.median(widths[1] / widths[0]))


def main() -> None:
    print("| Test days | Drift | Users alone | Users and days | Width, against users alone |")
    print("|---|---|---|---|---|")
    for days in (2, 3, 9):
        for name, drift in DRIFTS.items():
            alone, both, width = coverage(days, drift, logs=1000)
            print(f"| {days} | {name} | {alone:.0%} | {both:.0%} | {width:.1f}x |", flush=True)
