"""What the pipeline hands a study. Only a study's `run` takes it whole; jobs take their parts."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from leafclick.compute import Pool, Result
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.model.predictor import Predictor
from leafclick.studies.config import StudyParams
from leafclick.studies.trial import REFERENCE_MODELS, Outcome, Trial, reference_trials
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.settings import TrainingConfig


@dataclass(frozen=True)
class StudyInputs:
    params: StudyParams
    data: TrainingData  # within the row budget, if the study is subject to it
    tuned: Mapping[str, Fit]  # every model of the pipeline, fitted on the training rows
    measured: Mapping[str, Predictor]  # the four that the report measures
    references: Mapping[str, Predictor]
    tuning: Path
    featurizer: Path  # as of the start of the test rows
    ingested: Path
    log: Path  # the typed log, with the scores of its texts and vectors
    pool: Pool
    is_last: bool  # of the folds

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return self.data.bootstrap(self.params.evaluation, self.params.seed)

    def training(self, changes: Mapping[str, Any] | None = None) -> TrainingConfig:
        return self.params.training(self.tuned["trees"].choices, changes)

    def job(self, trial: Trial) -> Callable[[], dict[str, Outcome]]:
        """A reference trial is not fitted again."""
        references = reference_trials(self.params, self.tuned["trees"].choices)
        same, fitted = replace(trial, models=REFERENCE_MODELS), dict[str, Predictor]()
        if "lr" in trial.models:
            trial = replace(trial, scaler=self.tuned["lr"].predictor.scaler)
        elif same in references and self.references:
            number = references.index(same)
            fitted = {name: self.references[f"{name}_{number}"] for name in trial.models}
        return partial(trial.run, self.data, fitted)

    def run(self, jobs: Sequence[Callable[[], Result]], progress: str) -> list[Result]:
        """Run jobs in parallel, here or on Dask's workers. List the longest first."""
        return self.pool.map(operator.call, jobs, progress)
