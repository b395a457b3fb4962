"""One measurement from those of successive test periods: a rolling-origin evaluation.

The pooled interval is the one that all the folds' days would get as one test period. Resamples and
noise probes can simply be averaged, since an `aligned` bootstrap picks each user alike in every
fold. Day probes cannot, since each fold has other days, so they are made anew.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leafclick.evaluation.comparison import Metrics
from leafclick.evaluation.days import padded, probe_of_day, probe_scales
from leafclick.evaluation.intervals import NOISE_PROBES, NUDGE, Draws, sensitivities
from leafclick.schema import Array


def pool(folds: Sequence[Draws], day_weights: Sequence[Array]) -> Draws:
    """The mean by impressions, with an interval over the days of all folds.

    `day_weights` has each fold's `Bootstrap.day_weights`. A fold whose days are not told apart
    counts as one day.
    """
    if len(folds) == 1:
        return folds[0]
    sizes = np.array([days.sum() for days in day_weights])
    if any(draws.is_exact for draws in folds):
        return Draws.exact(np.average([draws.estimate for draws in folds], weights=sizes))
    shares, rng = sizes / sizes.sum(), np.random.default_rng(0)

    mean = Draws.exact(0.0)
    for share, draws, days in zip(shares, folds, day_weights, strict=True):
        mean = mean + share * (draws if len(days) > 1 else _with_noise_probes(draws, rng))
    influences = [
        share * _influence_of_days(draws, days / days.sum(), mean.estimate)
        for share, draws, days in zip(shares, folds, day_weights, strict=True)
    ]
    shifts = _day_shifts(np.concatenate(influences), np.concatenate(day_weights))
    return replace(mean, day_probes=mean.estimate + shifts)


def pool_models(
    folds: Sequence[Mapping[str, Metrics]], day_weights: Sequence[Array]
) -> dict[str, Metrics]:
    """The models and metrics that every fold has."""
    return {
        name: {
            metric: pool([fold[name][metric] for fold in folds], day_weights)
            for metric in metrics
            if all(metric in fold[name] for fold in folds)
        }
        for name, metrics in folds[0].items()
    }


def _influence_of_days(fold: Draws, share: Array, pooled_estimate: float) -> Array:
    """Each day's distance from the pooled estimate, times its share of the fold.

    That is the fold's distance from the pool plus the day's distance from the fold, which the
    fold's day probes give once their scales are taken off.
    """
    between_folds = share * (fold.estimate - pooled_estimate)
    if len(share) == 1:
        return between_folds
    scaled = sensitivities(fold.day_probes[: len(share)], fold.estimate)
    return between_folds + scaled / probe_scales(share)


def _day_shifts(influence: Array, weights: Array) -> Array:
    """How far the day probes move a measurement whose days have this influence and these sizes."""
    probe = probe_of_day(np.arange(len(influence)))
    scales = probe_scales(np.bincount(probe, weights) / weights.sum())
    return NUDGE * padded(scales * np.bincount(probe, influence))


def _with_noise_probes(fold: Draws, rng: np.random.Generator) -> Draws:
    """A fold of one day has no probes. But its users are its user-days, so its resamples measure
    the same noise. Random signs make that independent of the other folds' noise."""
    noise = (fold.resamples[:NOISE_PROBES] - fold.estimate) * rng.choice([-1, 1], NOISE_PROBES)
    return replace(fold, noise_probes=fold.estimate + NUDGE * noise)
