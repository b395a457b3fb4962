"""Every model here has one form: a forest, and a linear layer over its leaves and the features.

Plain trees are the layer whose weights are the boosted leaf values. Plain LR has no forest. A
weighted average of such models' log-odds is again of this form.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler
from leafclick.linear.design import Block
from leafclick.model.task import Task
from leafclick.sampling import recalibrate
from leafclick.schema import Array
from leafclick.storage import chunks, read_arrays, read_json, scratch, write_json, write_text
from leafclick.trees.boosting import Grown
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import Forest

# The groups of weights, each with its own penalty. These three hold a kind of coded feature.
CODED = {"categories": "category", "ids": "id", "crosses": "cross"}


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
    for rows in chunks(len(matrix), 8192):
        values[rows] = scaler.transform(matrix[rows])
    return Block(values, scaler.widths)


@dataclass(frozen=True)
class Scorer:
    """Probabilities from a feature matrix. Weights describe the sampled rows, so the correction
    for `negative_rate` is applied here, and only here."""

    features: Sequence[Feature]
    intercept: float
    weights: dict[str, Array]
    forest: Forest | None = None
    scaler: Scaler | None = None
    negative_rate: float = 1.0
    recipe: dict[str, Any] = field(default_factory=dict)  # the settings that validation chose
    # A probit layer (BOPR) has a variance for each leaf, and one for the noise and intercept.
    leaf_variances: Array | None = None
    noise_variance: float = 0.0
    leaf_counts: Array | None = None  # training rows and clicks in each leaf, to explain it by

    @classmethod
    def boosted(cls, task: Task, grown: Grown) -> "Scorer":
        """The forest as LightGBM scores it."""
        weights, recipe = {"leaves": grown.forest.values}, grown.settings.model_dump(mode="json")
        return cls(task.features, 0.0, weights, grown.forest, None, task.negative_rate, recipe)

    @cached_property
    def encoder(self) -> Encoder:
        assert self.forest is not None
        return Encoder(self.forest)

    def score(self, matrix: Array) -> Array:
        """The layer's sum for each row, before any correction."""
        total = np.full(len(matrix), self.intercept)
        if "leaves" in self.weights:
            total += self.encoder.score(matrix, self.weights["leaves"])
        for rows in chunks(len(matrix)) if self.weights.keys() - {"leaves"} else []:
            for group, block in feature_blocks(matrix[rows], self.features, self.scaler).items():
                if group in self.weights:
                    total[rows] += block.times(self.weights[group])
        return total

    def probabilities(self, matrix: Array) -> Array:
        score = self.score(matrix)
        if self.leaf_variances is None:
            return expit(score + np.log(self.negative_rate))
        variance = self.noise_variance + self.encoder.score(matrix, self.leaf_variances)
        return recalibrate(ndtr(score / np.sqrt(variance)), self.negative_rate)

    def save(self, folder: Path) -> None:
        layer = {
            "intercept": self.intercept,
            "negative_rate": self.negative_rate,
            "noise_variance": self.noise_variance,
            "recipe": self.recipe,
            "scaler": self.scaler and self.scaler.model_dump(mode="json", exclude_defaults=True),
        }
        write_json(folder / "layer.json", layer)
        extras = {"leaf_variances": self.leaf_variances, "leaf_counts": self.leaf_counts}
        arrays = self.weights | {name: array for name, array in extras.items() if array is not None}
        np.savez(folder / "weights.npz", allow_pickle=False, **arrays)
        if self.forest:
            write_text(folder / "forest.txt", self.forest.text)

    @classmethod
    def load(cls, folder: Path, features: Sequence[Feature]) -> "Scorer":
        layer, weights = read_json(folder / "layer.json"), read_arrays(folder / "weights.npz")
        scaler = layer.pop("scaler")
        return cls(
            features,
            leaf_variances=weights.pop("leaf_variances", None),
            leaf_counts=weights.pop("leaf_counts", None),
            weights=weights,
            forest=read_forest(folder) if "leaves" in weights else None,
            scaler=scaler and Scaler(**scaler),
            **layer,
        )


def read_forest(folder: Path) -> Forest:
    return Forest((folder / "forest.txt").read_text(encoding="utf-8"))
