"""One measurement from those of successive test periods: a rolling-origin evaluation.

The pooled interval is the one that all the folds' blocks of time would get as one test period.
Resamples and noise probes can simply be averaged, since an `aligned` bootstrap picks each user
alike in every fold. Block probes are put side by side, since each fold has other blocks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leafclick.evaluation.comparison import Metrics
from leafclick.evaluation.intervals import NUDGE, Blocks, Draws


def pool(folds: Sequence[Draws], impressions: Sequence[float]) -> Draws:
    """The mean by impressions. A fold that is not cut into blocks counts as one block."""
    if len(folds) == 1:
        return folds[0]
    if any(draws.is_exact for draws in folds):
        return Draws.exact(np.average([draws.estimate for draws in folds], weights=impressions))
    shares, mean = np.array(impressions) / sum(impressions), Draws.exact(0.0)
    for share, fold in zip(shares, folds, strict=True):
        mean = mean + share * replace(fold, blocks=None, block_probes=np.array([fold.estimate]))

    sensitivities, sizes, starts, days_so_far = [], [], [], 0
    for share, fold in zip(shares, folds, strict=True):
        blocks = fold.blocks or Blocks(np.ones(1), starts=np.zeros(1))
        share_of_fold = blocks.impressions / blocks.impressions.sum()
        # A block's distance from the pool is its distance from its fold, plus the fold's.
        between_folds = share_of_fold * (fold.estimate - mean.estimate)
        sensitivities.append(share * (fold.sensitivities(fold.block_probes) + between_folds))
        sizes.append(share * share_of_fold)
        starts.append(blocks.starts + days_so_far)
        days_so_far += blocks.days
    return replace(
        mean,
        blocks=Blocks(np.concatenate(sizes), np.concatenate(starts)),
        block_probes=mean.estimate + NUDGE * np.concatenate(sensitivities),
    )


def pool_models(
    folds: Sequence[Mapping[str, Metrics]], impressions: Sequence[float]
) -> dict[str, Metrics]:
    """The models and metrics that every fold has."""
    return {
        name: {
            metric: pool([fold[name][metric] for fold in folds], impressions)
            for metric in metrics
            if all(metric in fold[name] for fold in folds)
        }
        for name, metrics in folds[0].items()
    }
