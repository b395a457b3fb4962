"""Trials that differ only in how long before the test rows their training rows end.

The test rows and the number of training rows stay fixed. A model trained early in the log would
also have seen shorter histories, which is no fault of its age, so these trials use only the
windows of history that are already full on the earliest training row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Draws
from leafclick.features.feature import Feature
from leafclick.schema import DAY, NotEnoughData, microseconds
from leafclick.studies.findings import Findings
from leafclick.studies.trial import Trial
from leafclick.training.data import TrainingData

HELD_OUT = 5  # one row in this many, the latest, is for early stopping and choosing C
FEWEST_DELAYS = 3


def aged_trials(
    data: TrainingData, trial: Trial, delays: Sequence[int], days: int, some_suffice: bool
) -> dict[int, Trial]:
    """For each delay that fits in the log, `trial` on about `days` days of rows.

    An earlier fold needs every delay, or its trend would be over fewer days than the last fold's.
    """
    test_start = data.times[data.split.test_start]
    windows = equal_windows(data, test_start, delays, days)
    if len(windows) < FEWEST_DELAYS or not (some_suffice or len(windows) == len(set(delays))):
        span = (test_start - data.times[0]) / DAY
        raise NotEnoughData(
            f"{span:.1f} days precede the test rows: too few to vary a model's age."
        )
    earliest = min(window.start for window in windows.values())
    warm_up = data.times[earliest] - data.times[0] - microseconds(data.schema.lag)
    allowed = trial.used or [True] * len(data.features)
    used = tuple(a and _is_full(f, warm_up) for a, f in zip(allowed, data.features, strict=True))
    if not any(used):
        raise NotEnoughData("No window of history is full on the earliest training day.")
    return {d: replace(trial, used=used, parts=_parts(rows)) for d, rows in windows.items()}


def equal_windows(
    data: TrainingData, end: int, delays: Sequence[int], days: int
) -> dict[int, slice]:
    """For each delay that fits in the log, rows that end so many days before the time `end`.

    All have as many rows as the emptiest of their stretches of `days` days.
    """
    if data.schema.timezone is None:
        raise NotEnoughData("The log has no timestamps, so a model's age in days is unknown.")
    ends = {d: end - d * DAY for d in sorted(delays) if end - (d + days) * DAY >= data.times[0]}
    bounds = {d: np.searchsorted(data.times, [last - days * DAY, last]) for d, last in ends.items()}
    rows = min((stop - start for start, stop in bounds.values()), default=0)
    if bounds and rows < 2 * HELD_OUT:
        raise NotEnoughData("The log has a gap of days, so models of each age cannot be fitted.")
    return {d: slice(int(stop - rows), int(stop)) for d, (_, stop) in bounds.items()}


def _is_full(feature: Feature, warm_up: int) -> bool:
    if feature.group == "contextual":
        return True
    return feature.window is not None and microseconds(feature.window) <= warm_up


def _parts(rows: slice) -> tuple[slice, slice]:
    cut = rows.stop - (rows.stop - rows.start) // HELD_OUT
    return slice(rows.start, cut), slice(cut, rows.stop)


def ageing(ne: Mapping[int, Draws], bootstrap: Bootstrap) -> Draws:
    """The gain of the freshest model over the stalest, along the line fitted through all delays.

    Models fitted on different days also differ at random, which resampling the test rows cannot
    see. The scatter around the line measures it, and widens the interval.
    """
    delays, estimates = np.array(list(ne), float), np.array([d.estimate for d in ne.values()])
    centred, zero = delays - delays.mean(), Draws.exact(0.0)
    mean = sum(ne.values(), zero) / len(ne)
    products = (x * draws for x, draws in zip(centred, ne.values(), strict=True))
    slope = sum(products, zero) / (centred @ centred)
    scatter = estimates - mean.estimate - slope.estimate * centred
    freedom = len(delays) - 2
    error = np.sqrt(scatter @ scatter / freedom / (centred @ centred))
    stalest = mean + slope * centred.max()
    return (slope + bootstrap.noise(error, freedom)) * np.ptp(delays) / stalest


def add_trend(findings: Findings, series: str, bootstrap: Bootstrap) -> Draws:
    """Record the `cost` of each delay, and the line through them, which ends at what it returns."""
    ne: dict[Any, Draws] = {d: findings.get(series, d) for d in findings.variants(series)}
    loss, delays = ageing(ne, bootstrap), np.array(list(ne))
    estimates = np.array([draws.estimate for draws in ne.values()])
    freshest, stalest = np.polyval(np.polyfit(delays, estimates, 1), [min(ne), max(ne)])
    for delay, estimate in zip(ne, estimates, strict=True):
        findings.add(series, delay, {"cost": (estimate - freshest) / stalest})
    add_line(findings, f"{series}, trend", list(ne), loss)
    return loss


def add_line(findings: Findings, series: str, delays: Sequence[Any], loss: Draws) -> None:
    for delay in delays:
        findings.add(series, delay, {"cost": loss * (delay - min(delays)) / np.ptp(delays)})
