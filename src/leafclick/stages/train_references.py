"""The models that most studies compare their variants with, fitted once for all of them."""

from dataclasses import replace
from functools import partial

from leafclick.config import Config
from leafclick.model.predictor import Predictor
from leafclick.stages import paths
from leafclick.stages.study import open_lab
from leafclick.storage import atomic
from leafclick.studies.lab import Lab
from leafclick.studies.trial import Trial


def main(settings: Config) -> None:
    with atomic(paths.REFERENCES) as folder:
        lab = replace(open_lab(settings), references=folder.resolve())  # so none is found stored
        trials = lab.reference_trials()
        fitted = lab.run([partial(_predictors, trial) for trial in trials.values()], "references")
        for seed, predictors in zip(trials, fitted, strict=True):
            for name, predictor in predictors.items():
                predictor.save(folder / f"{name}_{seed}")


def _predictors(trial: Trial, lab: Lab) -> dict[str, Predictor]:
    return {name: fit.predictor for name, fit in trial.fit(lab).items()}
