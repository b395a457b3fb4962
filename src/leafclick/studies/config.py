"""The settings that studies read from params.yaml."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveInt

from leafclick.compute import ComputeConfig
from leafclick.evaluation.bootstrap import EvaluationConfig
from leafclick.features.refresh import ServingConfig
from leafclick.features.scaling import Variant
from leafclick.schema import Frozen
from leafclick.training.choices import Choices
from leafclick.training.selection import BestConfig
from leafclick.training.settings import TrainingConfig


class StudiesConfig(Frozen, frozen=True):
    names: tuple[str, ...]
    max_rows: int = Field(ge=1000)
    seeds: PositiveInt
    tolerance: float = Field(ge=0, le=0.1)
    trees: dict[str, Any]


class StudyParams(TrainingConfig, frozen=True):
    normalizations: tuple[Variant, ...]
    best: BestConfig
    refit: bool
    serving: ServingConfig
    evaluation: EvaluationConfig
    study: StudiesConfig
    compute: ComputeConfig

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.study.seeds)

    def training(self, trees: Choices, changes: Mapping[str, Any] | None = None) -> TrainingConfig:
        """A trial's settings: those that won the tuning of `trees`, `study.trees`, `changes`."""
        won = trees.of_forest.settings.model_dump()
        return self.changed({"trees": won | self.study.trees, **(changes or {})})
