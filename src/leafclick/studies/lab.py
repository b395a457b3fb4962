"""What a study works with: the pipeline's data and models, and somewhere to run trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID, uuid4

from leafclick.cluster.connection import connect
from leafclick.compute import ComputeConfig, parallel_map
from leafclick.config import Config
from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.model.predictor import Predictor
from leafclick.model.prepared import Prepared
from leafclick.studies.trial import Training, Trial

Result = TypeVar("Result")


@dataclass(frozen=True)
class Lab:
    """Its fields are paths and settings, so a Dask worker can open the same lab for itself."""

    settings: Config = field(hash=False)
    features: Path
    predictors: Mapping[str, Path] = field(hash=False)
    featurizer: Path
    ingested: Path
    references: Path
    identity: UUID = field(default_factory=uuid4)  # the same paths may hold new data next time

    @cached_property
    def full(self) -> Prepared:
        return Prepared.load(self.features)

    @cached_property
    def data(self) -> Prepared:
        """The rows to refit on: all of them, or as many as the budget allows."""
        return self.full.thinned(self.settings["study"]["max_rows"])

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return self.resample(self.data)

    def resample(self, data: Prepared) -> Bootstrap:
        resamples = self.settings.section("evaluation", EvaluationConfig).resamples
        return data.bootstrap(resamples, self.settings["seed"])

    def predictor(self, name: str) -> Predictor:
        """A model that the pipeline fitted."""
        return Predictor.load(self.predictors[name], self.full.features)

    def training(self, changes: Mapping[str, Any] | None = None) -> Training:
        """A trial's settings: those that won the pipeline's tuning, `study.trees`, `changes`."""
        trees = self._chosen | self.settings["study"]["trees"]
        return Training.of(self.settings.changed({"trees": trees, **(changes or {})}))

    @cached_property
    def _chosen(self) -> dict[str, Any]:
        return self.predictor("trees").recipe

    @property
    def seeds(self) -> range:
        return range(self.settings["seed"], self.settings["seed"] + self.settings["study"]["seeds"])

    def reference_trials(self) -> dict[int, Trial]:
        """The trial with nothing changed, by seed. Many studies need it, so a stage fits it."""
        return {s: Trial(self.training({"seed": s}), ("trees", "hybrid")) for s in self.seeds}

    def stored(self, trial: Trial) -> dict[str, Path] | None:
        """Where the trial's models are, if it is a reference that has been fitted."""
        seed = trial.training.seed
        folders: dict[str, Path] = {m: self.references / f"{m}_{seed}" for m in trial.models}
        same = replace(trial, models=("trees", "hybrid")) == self.reference_trials().get(seed)
        return folders if same and all(map(Path.exists, folders.values())) else None

    def run(self, jobs: Sequence[Callable[["Lab"], Result]], progress: str) -> list[Result]:
        """Run jobs side by side, here or on Dask's workers. List the longest first."""
        _ = self.bootstrap  # loaded once, before threads race for it
        limits = self.settings.section("compute", ComputeConfig)
        if not limits.scheduler:
            return parallel_map(lambda job: job(self), jobs, progress)
        with connect(limits, self.features) as cluster:
            unopened = replace(self)  # without what it has loaded
            return cluster.map(partial(_on_worker, unopened), jobs, progress)

    @property
    def measured(self) -> Prepared:
        """The rows that the study has used: all of them, unless it asked for rows to refit on."""
        return self.data if "data" in vars(self) else self.full

    def budget_note(self) -> list[str]:
        if self.measured is self.full:
            return []
        used, rows = self.data.split.rows, self.full.split.rows
        return [f"The row budget applies: its own fits use {used:,} of the log's {rows:,} rows."]


def _on_worker(lab: Lab, job: Callable[[Lab], Result]) -> Result:
    return job(_opened(lab))


@lru_cache(maxsize=1)
def _opened(lab: Lab) -> Lab:
    """A worker's first copy of a lab, so that its jobs share what that one loads."""
    return lab
