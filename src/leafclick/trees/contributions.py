"""What each feature adds to a forest's score: LightGBM's Shapley values (TreeSHAP)."""

import numpy as np

from leafclick import compute
from leafclick.schema import Array
from leafclick.trees.forest import TreeEnsemble

SCALED_ROWS = 10**9  # LightGBM's counts are whole numbers of 32 bits


class TreeShap:
    """A contribution is measured against the rows that the trees' nodes count.

    LightGBM counted those that it grew the trees on, which are usually a sample that is rich in
    clicks. `leaf_rows`, the training rows in each leaf, take their place if they are known.
    """

    def __init__(self, forest: TreeEnsemble, leaf_values: Array, leaf_rows: Array | None) -> None:
        import lightgbm as lgb  # slow to import, and scoring has no need of it

        if leaf_rows is not None:
            shares = leaf_rows / forest.by_tree(leaf_rows)[0].sum()
            counts = np.rint(shares * SCALED_ROWS).astype(int)
            forest = forest.with_counts(np.maximum(counts, 1))  # LightGBM divides by them
        self._booster = lgb.Booster(model_str=forest.with_values(leaf_values).text)

    def contributions(self, matrix: Array) -> Array:
        """A column for each feature, and a last one for the mean score."""
        threads = compute.threads()
        return np.asarray(self._booster.predict(matrix, pred_contrib=True, num_threads=threads))
