"""The usual form of a model: a forest, and a linear layer over its leaves and the features.

Plain trees are the layer whose weights are the boosted leaf values. Plain LR has no forest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from leafclick.compute import parallel_map
from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler
from leafclick.model.predictor import Predictor
from leafclick.model.terms import Terms, logistic, normal_cdf
from leafclick.sampling import correction, recalibrate
from leafclick.schema import Array
from leafclick.storage import chunks, read_arrays, read_json, write_json, write_text
from leafclick.trees.encoder import TASK, Encoder, contiguous
from leafclick.trees.forest import TreeEnsemble


@dataclass(frozen=True)
class ForestLinear(Predictor):
    """The weights describe the sampled rows, so the correction for `negative_rate` is applied
    here, and only here."""

    FILE: ClassVar[str] = "layer.json"

    features: Sequence[Feature]
    intercept: float
    weights: dict[str, Array]  # by group: `inputs.GROUPS`
    forest: TreeEnsemble | None = None
    scaler: Scaler | None = None
    negative_rate: float = 1.0
    # How it was tuned, for people who open the saved model. No code reads this.
    provenance: dict[str, Any] = field(default_factory=dict)
    # A probit layer (BOPR) has a variance for each leaf, and one for the noise and intercept.
    leaf_variances: Array | None = None
    noise_variance: float = 0.0
    leaf_counts: Array | None = None  # training rows and clicks in each leaf, to explain it by

    @property
    def has_leaves(self) -> bool:
        return self.forest is not None

    def on_leaves(self, purpose: str) -> "ForestLinear":
        return self if self.has_leaves else super().on_leaves(purpose)

    @property
    def trees(self) -> TreeEnsemble:
        """The forest, for a caller that has asked `on_leaves` or has just grown it."""
        if self.forest is None:
            raise TypeError("A plain linear model has no trees.")
        return self.forest

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.trees)

    def log_odds(self, matrix: Array) -> Array:
        return self.score(matrix) + correction(self.negative_rate)

    def probabilities(self, matrix: Array) -> Array:
        if self.leaf_variances is None:
            return logistic(self.score(matrix), correction(self.negative_rate))
        variance = self.noise_variance + self.encoder.score(matrix, self.leaf_variances)
        return recalibrate(normal_cdf(self.score(matrix) / np.sqrt(variance)), self.negative_rate)

    def score(self, matrix: Array) -> Array:
        """The layer's sum for each row, before the correction for sampling."""
        if len(matrix) > TASK:
            parts = parallel_map(lambda rows: self.score(matrix[rows]), chunks(len(matrix), TASK))
            return np.concatenate(parts)
        x = contiguous(matrix)
        total = self._terms.sums(x) + self.intercept
        if self._uses_leaves:
            total += self.encoder.score(x, self.weights["leaves"])
        return total

    @cached_property
    def _uses_leaves(self) -> bool:
        """A plain linear model may carry a forest with no weight, for the live trainer."""
        return "leaves" in self.weights and bool(self.weights["leaves"].any())

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self.features, self.scaler, self.weights)

    def save(self, folder: Path) -> None:
        layer = {
            "intercept": self.intercept,
            "negative_rate": self.negative_rate,
            "noise_variance": self.noise_variance,
            "recipe": self.provenance,
            "scaler": self.scaler and self.scaler.model_dump(mode="json", exclude_defaults=True),
        }
        write_json(folder / self.FILE, layer)
        extras = {"leaf_variances": self.leaf_variances, "leaf_counts": self.leaf_counts}
        arrays = self.weights | {name: array for name, array in extras.items() if array is not None}
        np.savez(folder / "weights.npz", allow_pickle=False, **arrays)
        if self.forest:
            write_text(folder / "forest.txt", self.forest.text)

    @classmethod
    def load(cls, folder: Path, features: Sequence[Feature]) -> Self:
        layer, weights = read_json(folder / cls.FILE), read_arrays(folder / "weights.npz")
        forest = None
        if "leaves" in weights:
            forest = TreeEnsemble((folder / "forest.txt").read_text(encoding="utf-8"))
        return cls(
            features,
            intercept=layer["intercept"],
            leaf_variances=weights.pop("leaf_variances", None),
            leaf_counts=weights.pop("leaf_counts", None),
            weights=weights,
            forest=forest,
            scaler=layer["scaler"] and Scaler(**layer["scaler"]),
            negative_rate=layer["negative_rate"],
            provenance=layer["recipe"],
            noise_variance=layer["noise_variance"],
        )
