"""The nudges that make `Draws.block_probes` and `Draws.noise_probes`; see `intervals.py`."""

import numpy as np

from leafclick.evaluation.intervals import NOISE_PROBES, NUDGE, Blocks
from leafclick.schema import Array


class Probes:
    """The probes of one set of rows.

    Parameters
    ----------
    block, cluster : each row's block of time, and its cluster of users.
    resampled : how often each bootstrap resample picked each cluster, as (resamples, clusters).
    """

    def __init__(
        self, blocks: Blocks, block: Array, cluster: Array, resampled: Array, seed: int
    ) -> None:
        self.blocks = blocks
        share = blocks.impressions / blocks.impressions.sum()
        self._shape = resampled.shape[1], len(share)
        self._cell = cluster * len(share) + block  # one user in one block

        # A noise probe nudges a cell by the product of a random number for the user and one for
        # the block. The user's has mean 0 and variance 1: a bootstrap count, less one.
        self._user_noise = resampled[:NOISE_PROBES] - 1
        # The block's is a random sign, with the correction of `_squared_margin`. They are centred,
        # so that a user who is alike in every block moves nothing, as it makes no block differ.
        signs = np.random.default_rng([seed, 1]).choice([-1, 1], (NOISE_PROBES, len(share)))
        corrected = signs / np.sqrt(1 - share)
        self._block_noise = corrected - (corrected @ share)[:, None]

    def shifts(self, values: Array, group: Array) -> tuple[Array, Array]:
        """What the block probes, and the noise probes, add to the sum of `values` in each group.

        Each is an array of (groups, probes).
        """
        clusters, blocks = self._shape
        cells, groups = clusters * blocks, group.max() + 1
        sums = np.bincount(group * cells + self._cell, values, groups * cells)
        sums = sums.reshape(groups, clusters, blocks)
        by_noise = (self._user_noise @ sums * self._block_noise).sum(axis=2)
        return NUDGE * sums.sum(axis=1), NUDGE * by_noise
