"""The settings of params.yaml that a fit depends on."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeInt

from leafclick.linear.tuning import LinearConfig
from leafclick.sampling import SamplingConfig
from leafclick.schema import Frozen, parse
from leafclick.trees.boosting import BoostingConfig


class TrainingConfig(Frozen, frozen=True):
    seed: NonNegativeInt
    sampling: SamplingConfig
    trees: BoostingConfig
    linear: LinearConfig

    def changed(self, changes: Mapping[str, Any], source: str = "params.yaml") -> "TrainingConfig":
        """These settings, with each key of `changes`, such as `trees.l2`, set to its value."""
        values = self.model_dump(include=set(TrainingConfig.model_fields))
        for key, value in changes.items():
            section, _, name = key.partition(".")
            values[section] = values[section] | {name: value} if name else value
        return parse(TrainingConfig, values, source)
