"""A weighted average of several models' log-odds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from leafclick.features.feature import Feature
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.predictor import Predictor
from leafclick.schema import Array
from leafclick.storage import read_json, write_json
from leafclick.trees.forest import TreeEnsemble, joined


@dataclass(frozen=True)
class Ensemble(Predictor):
    """The members may be of any form."""

    FILE: ClassVar[str] = "ensemble.json"

    members: Mapping[str, Predictor]
    shares: Mapping[str, float]  # each member's weight; they add up to one

    def log_odds(self, matrix: Array) -> Array:
        total = np.zeros(len(matrix))
        for name, share in self.shares.items():
            if share:
                total += share * self.members[name].log_odds(matrix)
        return total

    def contributions(self, matrix: Array) -> Array:
        total = np.zeros((len(matrix), matrix.shape[1] + 1))
        for name, share in self.shares.items():
            if share:
                total += share * self.members[name].contributions(matrix)
        return total

    def simplified(self) -> Predictor:
        """Members that are all `ForestLinear` merge into one, which reads each row once."""
        alike = {
            name: member
            for name, member in self.members.items()
            if isinstance(member, ForestLinear) and member.leaf_variances is None
        }
        if len(alike) < len(self.members):
            return self
        scalers = {member.scaler for member in alike.values() if member.scaler}
        negative_rates = {member.negative_rate for member in alike.values()}
        if len(scalers) > 1 or len(negative_rates) > 1:  # their weights mean different things
            return self
        return _merged(alike, self.shares)

    def save(self, folder: Path) -> None:
        write_json(folder / self.FILE, {"shares": dict(self.shares)})
        for name, member in self.members.items():
            member.save(folder / "members" / name)

    @classmethod
    def load(cls, folder: Path, features: Sequence[Feature]) -> Self:
        from leafclick.model.forms import load_predictor  # which lists this form too

        shares = read_json(folder / cls.FILE)["shares"]
        members = {name: load_predictor(folder / "members" / name, features) for name in shares}
        return cls(members, shares)


def _merged(members: Mapping[str, ForestLinear], shares: Mapping[str, float]) -> ForestLinear:
    """Weights add up group by group, and leaves forest by forest. Those forests become one.

    The first member's forest stays even if it has no weight, for the live trainer to learn on.
    """
    first = next(iter(members.values()))
    leaves: dict[TreeEnsemble, Array] = {}
    weights: dict[str, Array] = {}
    for name, member in members.items():
        for group, values in member.weights.items():
            if group == "leaves":
                leaves[member.trees] = leaves.get(member.trees, 0) + shares[name] * values
            else:
                weights[group] = weights.get(group, 0) + shares[name] * values
    forests = [f for f, values in leaves.items() if values.any() or f == first.forest]
    if forests:
        weights = {"leaves": np.concatenate([leaves[forest] for forest in forests]), **weights}
    return ForestLinear(
        first.features,
        intercept=sum(shares[name] * member.intercept for name, member in members.items()),
        weights=weights,
        forest=joined(forests) if forests else None,
        scaler=next((member.scaler for member in members.values() if member.scaler), None),
        negative_rate=first.negative_rate,
    )
