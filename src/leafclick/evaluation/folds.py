"""One measurement from those of successive test periods."""

from collections.abc import Mapping, Sequence

import numpy as np

from leafclick.evaluation.comparison import Metrics
from leafclick.evaluation.days import merged, probe_scales
from leafclick.evaluation.intervals import DAY_PROBES, NOISE_PROBES, NUDGE, PROBES, Draws
from leafclick.schema import Array


def pool(folds: Sequence[Draws], day_weights: Sequence[Array]) -> Draws:
    """The mean by impressions, with an interval over the days of all folds.

    `day_weights` has each fold's `Bootstrap.day_weights`. A fold whose days are not told apart
    counts as one day.
    """
    if len(folds) == 1:
        return folds[0]
    sizes = np.array([days.sum() for days in day_weights])
    if any(len(draws) == 1 for draws in folds):
        return np.atleast_1d(np.average([draws[0] for draws in folds], weights=sizes))
    shares, rng = sizes / sizes.sum(), np.random.default_rng(0)
    folds = [
        draws if len(days) > 1 else _with_noise_probes(draws, rng)
        for draws, days in zip(folds, day_weights, strict=True)
    ]
    pooled = shares @ np.array(folds)
    influence = np.concatenate(
        [
            share * _influence(draws, days / days.sum(), pooled[0])
            for share, draws, days in zip(shares, folds, day_weights, strict=True)
        ]
    )
    probe = merged(np.arange(len(influence)))
    scales = probe_scales(np.bincount(probe, np.concatenate(day_weights)) / sizes.sum())
    shifts = np.pad(scales * np.bincount(probe, influence), (0, DAY_PROBES - len(scales)))
    pooled[-PROBES:-NOISE_PROBES] = pooled[0] + NUDGE * shifts
    return pooled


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


def _influence(draws: Draws, share: Array, centre: float) -> Array:
    """Each day's distance from `centre`, times its share of the fold."""
    between = share * (draws[0] - centre)
    if len(share) == 1:
        return between
    return between + (draws[-PROBES:][: len(share)] - draws[0]) / NUDGE / probe_scales(share)


def _with_noise_probes(draws: Draws, rng: np.random.Generator) -> Draws:
    """With one day, all that the resamples show is noise that the days' spread will repeat."""
    noise = (draws[1 : 1 + NOISE_PROBES] - draws[0]) * rng.choice([-1, 1], NOISE_PROBES)
    return np.r_[draws[:-NOISE_PROBES], draws[0] + NUDGE * noise]
