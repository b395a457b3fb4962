"""The usual form of a model: a forest, and a linear layer over its leaves and the features.

Plain trees are the layer whose weights are the boosted leaf values. Plain LR has no forest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from leafclick.trees.contributions import TreeShap
from leafclick.trees.encoder import TASK, Encoder, contiguous
from leafclick.trees.forest import TreeEnsemble

TINY_STEP = 1e-7  # over which to measure a slope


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
    term_means: Array | None = None  # of each feature's linear term over those rows, likewise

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
        return self._as_log_odds(self.score(matrix), matrix)

    def probabilities(self, matrix: Array) -> Array:
        if self.leaf_variances is None:
            return logistic(self.score(matrix), correction(self.negative_rate))
        z = self.score(matrix) / self._spread(matrix, self.leaf_variances)
        return recalibrate(normal_cdf(z), self.negative_rate)

    def contributions(self, matrix: Array) -> Array:
        """Shapley values for the leaves' weights, and each linear term less its mean."""
        x, means = contiguous(matrix), self.term_means
        if means is None:
            means = self._terms.rough_means(len(self.features))
        parts, typical = self._terms.by_feature(x) - means, self.intercept + means.sum()
        if self._uses_leaves:
            of_leaves = self._tree_shap.contributions(x)
            parts, typical = parts + of_leaves[:, :-1], typical + of_leaves[:, -1]
        base = self._as_log_odds(np.full(len(x), typical), x)
        if self.leaf_variances is not None:  # a probit's score is stretched onto the log-odds
            distance = parts.sum(axis=1)
            distance[np.abs(distance) < TINY_STEP] = TINY_STEP
            parts *= ((self._as_log_odds(typical + distance, x) - base) / distance)[:, None]
        return np.column_stack([parts, base])

    def centred_on(self, matrix: Array, weights: Array | None) -> Self:
        """The same model, with the linear terms' contributions measured against these rows."""
        terms = self._terms.by_feature(contiguous(matrix))
        return replace(self, term_means=np.average(terms, axis=0, weights=weights))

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

    def _as_log_odds(self, scores: Array, matrix: Array) -> Array:
        if self.leaf_variances is not None:
            z = scores / self._spread(matrix, self.leaf_variances)
            scores = np.log(normal_cdf(z)) - np.log(normal_cdf(-z))
        return scores + correction(self.negative_rate)

    def _spread(self, matrix: Array, leaf_variances: Array) -> Array:
        """The standard deviation of a probit's score."""
        return np.sqrt(self.noise_variance + self.encoder.score(matrix, leaf_variances))

    @cached_property
    def _tree_shap(self) -> TreeShap:
        rows = None if self.leaf_counts is None else self.leaf_counts[:, 0]
        return TreeShap(self.trees, self.weights["leaves"], rows)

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
        extras = {
            "leaf_variances": self.leaf_variances,
            "leaf_counts": self.leaf_counts,
            "term_means": self.term_means,
        }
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
            term_means=weights.pop("term_means", None),
            weights=weights,
            forest=forest,
            scaler=layer["scaler"] and Scaler(**layer["scaler"]),
            negative_rate=layer["negative_rate"],
            provenance=layer["recipe"],
            noise_variance=layer["noise_variance"],
        )
