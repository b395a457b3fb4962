"""One trial: fit some models under some settings, and measure them on the test rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import NonNegativeInt
from scipy.special import expit

from leafclick.config import Config
from leafclick.evaluation.bootstrap import Draws
from leafclick.linear.tuning import LinearConfig
from leafclick.model.layer import Fitted, as_fitted, fit_hybrid, fit_plain
from leafclick.model.predictor import Predictor
from leafclick.model.task import Task, best_forest
from leafclick.sampling import SamplingConfig
from leafclick.schema import Frozen, parse
from leafclick.trees.boosting import BoostingConfig

if TYPE_CHECKING:
    from leafclick.studies.lab import Lab

ModelName = Literal["lr", "trees", "hybrid"]
Metrics = dict[str, Draws]


class Training(Frozen, frozen=True):
    """The sections of params.yaml that a trial may change."""

    seed: NonNegativeInt
    sampling: SamplingConfig
    trees: BoostingConfig
    linear: LinearConfig

    @classmethod
    def of(cls, settings: Config, source: str = "params.yaml") -> "Training":
        return parse(cls, {key: settings[key] for key in Training.model_fields}, source)


@dataclass(frozen=True)
class Trial:
    training: Training
    models: tuple[ModelName, ...] = ("hybrid",)
    used: tuple[bool, ...] | None = None  # which features the trees may see; all, if None
    parts: tuple[slice, slice] | None = None  # training and validation rows; the split's, if None

    def task(self, lab: "Lab") -> Task:
        return lab.data.task(self.training.sampling, self.training.seed, self.parts)

    def fit(self, lab: "Lab") -> dict[str, Fitted]:
        task, penalties, fits = self.task(lab), self.training.linear, {}
        if folders := lab.stored(self):
            return {
                n: as_fitted(task, Predictor.load(f, task.features)) for n, f in folders.items()
            }
        if "lr" in self.models:
            scaler = lab.predictor("lr").scaler
            assert scaler is not None
            fits["lr"] = fit_plain(task, scaler, penalties)
        if {"trees", "hybrid"} & set(self.models):
            grown = best_forest(task, self.training.trees, self.used)
            if "trees" in self.models:
                fits["trees"] = as_fitted(task, Predictor.boosted(task, grown))
            if "hybrid" in self.models:
                fits["hybrid"] = fit_hybrid(task, grown.forest, penalties)
        return {name: fits[name] for name in self.models}

    def __call__(self, lab: "Lab") -> dict[str, Metrics]:
        share = lab.data.labels[self.task(lab).train].mean() if self.parts is None else None
        sample = {} if share is None else {"click_share": np.atleast_1d(share)}
        return {name: measure(lab, fit) | sample for name, fit in self.fit(lab).items()}


def measure(lab: "Lab", fit: Fitted) -> Metrics:
    """NE and calibration on the test rows; with sampled negatives, also before the correction."""
    score, rate = fit.predictor.score(lab.data.test_matrix), fit.predictor.negative_rate
    metrics = {"validation_log_loss": np.atleast_1d(fit.loss)}
    for suffix, shift in (("", np.log(rate)), ("_uncorrected", 0.0))[: 1 + (rate < 1)]:
        p = expit(score + shift)
        metrics["ne" + suffix] = lab.bootstrap.ne(p)
        metrics["calibration" + suffix] = lab.bootstrap.calibration(p)
    return metrics
