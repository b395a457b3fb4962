"""What a linear layer reads from the feature matrix, in groups that each have a penalty."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafclick.features.feature import CODED, Feature
from leafclick.features.scaling import Scaler
from leafclick.linear.design import Block
from leafclick.schema import Array
from leafclick.storage import chunks, scratch, take
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble

GROUPS = ("leaves", *CODED, "numbers")


@dataclass(frozen=True)
class Inputs:
    """The leaves if there is a forest, and the features themselves if there is a scaler."""

    features: Sequence[Feature]
    forest: TreeEnsemble | None = None
    scaler: Scaler | None = None

    def blocks(
        self, matrix: Array, rows: slice | Array, leaves: Array | None = None
    ) -> dict[str, Block]:
        """The inputs of these rows. `leaves` are the whole matrix's, if they are known already."""
        if self.forest and leaves is not None:
            blocks = {"leaves": Block(leaves, self.forest.widths)[rows]}
        else:
            blocks = {"leaves": leaf_block(self.forest, take(matrix, rows))} if self.forest else {}
        if self.scaler:
            blocks |= feature_blocks(take(matrix, rows), self.features, self.scaler)
        return blocks


def leaf_block(forest: TreeEnsemble, matrix: Array) -> Block:
    encoder = Encoder(forest)
    codes = scratch((encoder.n_trees, len(matrix)), encoder.dtype).T
    return Block(encoder.encode(matrix, codes), forest.widths)


def feature_blocks(
    matrix: Array, features: Sequence[Feature], scaler: Scaler | None
) -> dict[str, Block]:
    """The linear layer's inputs other than leaves, by group. Empty groups are left out."""
    blocks = {}
    for group, kind in CODED.items():
        columns = [j for j, feature in enumerate(features) if feature.kind == kind]
        if columns:
            widths = np.array([features[j].width for j in columns])
            codes = scratch((len(columns), len(matrix)), np.min_scalar_type(widths.max())).T
            for rows in chunks(len(matrix), 4096):
                codes[rows] = matrix[rows, columns]
            blocks[group] = Block(codes, widths)
    if scaler and scaler.columns:
        blocks["numbers"] = _number_block(matrix, scaler)
    return blocks


def _number_block(matrix: Array, scaler: Scaler) -> Block:
    first = scaler.transform(matrix[:1])
    values = scratch((first.shape[1], len(matrix)), first.dtype).T
    for rows in chunks(len(matrix), 4096):
        values[rows] = scaler.transform(matrix[rows])
    return Block(values, scaler.widths)
