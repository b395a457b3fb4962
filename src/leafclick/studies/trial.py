"""One trial: fit some models under some settings, and score the test rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from scipy.special import expit, logit

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Draws
from leafclick.features.scaling import Scaler
from leafclick.model.predictor import Predictor
from leafclick.sampling import correction
from leafclick.schema import Array
from leafclick.studies.config import StudyParams
from leafclick.training.choices import Choices
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear, plain
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees

ModelName = Literal["lr", "trees", "hybrid"]
Metrics = dict[str, Draws]
REFERENCE_MODELS: tuple[ModelName, ...] = ("trees", "hybrid")
# A study of sampling must see what its own sample does, so its forests take no other.
EVERY_ROW = {"trees.negative_ratio": None}


class Outcome(NamedTuple):
    """One model's predictions for the test rows, and the figures that need no interval."""

    p: Array
    negative_rate: float
    facts: dict[str, float]

    @classmethod
    def of(cls, fit: Fit, test: Rows, **facts: float) -> Self:
        p = fit.predictor.probabilities(test.matrix)
        return cls(p, fit.predictor.negative_rate, {"validation_log_loss": fit.loss, **facts})

    def measure(self, bootstrap: Bootstrap) -> Metrics:
        """NE and calibration; with sampled negatives, also before the correction."""
        versions = {"": self.p}
        if self.negative_rate < 1:
            versions["_uncorrected"] = expit(logit(self.p) - correction(self.negative_rate))
        metrics = {name: Draws.exact(value) for name, value in self.facts.items()}
        for suffix, p in versions.items():
            metrics["ne" + suffix] = bootstrap.ne(p)
            metrics["calibration" + suffix] = bootstrap.calibration(p)
        return metrics


@dataclass(frozen=True)
class Trial:
    training: TrainingConfig
    models: tuple[ModelName, ...] = ("hybrid",)
    used: tuple[bool, ...] | None = None  # which features the trees may see; all, if None
    parts: tuple[slice, slice] | None = None  # training and validation rows; the split's, if None
    scaler: Scaler | None = None  # for `lr`

    @property
    def trees(self) -> Trees:
        return Trees(self.training.trees, self.training.seed, self.used)

    def rows(self, data: TrainingData) -> tuple[Rows, Rows]:
        """The sampled training rows, and the validation rows."""
        train, validation = self.parts or (data.split.train, data.split.validation)
        sample = data.rows[train].sampled(self.training.sampling, self.training.seed)
        if not (self.used or self.parts or self.training.trees.negative_ratio):
            # As in the dozens of trials of the sampling studies. Other forests use few of the rows.
            sample = replace(sample, bins=data.bins)
        return sample, data.rows[validation] if self.parts else data.validation

    def fit(self, data: TrainingData) -> dict[str, Fit]:
        rows, linear, fits = self.rows(data), self.training.linear, {}
        if "lr" in self.models:
            fits["lr"] = plain(linear, self.scaler).fit(*rows)
        if {"trees", "hybrid"} & set(self.models):
            fits["trees"] = self.trees.fit(*rows)
        if "hybrid" in self.models:
            fits["hybrid"] = Linear(linear, fits["trees"].predictor.forest).fit(*rows)
        return {name: fits[name] for name in self.models}

    def run(
        self, data: TrainingData, fitted: Mapping[str, Predictor] | None = None
    ) -> dict[str, Outcome]:
        """`fitted` has the trial's models, if a stage has fitted them already."""
        train, validation = self.rows(data)
        fits = {name: Fit(model).scored(validation) for name, model in (fitted or {}).items()}
        fits = fits or self.fit(data)
        facts = {} if self.parts else {"click_share": train.click_rate}
        return {name: Outcome.of(fit, data.test, **facts) for name, fit in fits.items()}


def reference_trials(params: StudyParams, trees: Choices) -> list[Trial]:
    """The trials that several studies compare with, which a stage fits once for all of them: those
    on every row, with each seed, and the one with nothing changed."""
    changes = [EVERY_ROW | {"seed": seed} for seed in params.seeds]
    trials = [Trial(params.training(trees, change), REFERENCE_MODELS) for change in changes]
    unchanged = Trial(params.training(trees), REFERENCE_MODELS)
    return trials if unchanged in trials else [*trials, unchanged]
