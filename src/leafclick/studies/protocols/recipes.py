"""The recipes that the pipeline chose `best` from, beside LightGBM on the log's raw columns."""

from typing import Any

from leafclick.evaluation.bootstrap import gain, interval
from leafclick.model.predictor import Predictor
from leafclick.model.recipes import Recipe
from leafclick.model.task import best_forest
from leafclick.schema import Array
from leafclick.studies.findings import Findings
from leafclick.studies.lab import Lab
from leafclick.studies.plan import Study
from leafclick.studies.protocols.structure import compare
from leafclick.studies.trial import Training

SERIES, RAW = "model", "lightgbm_raw"


class Plan(Study, frozen=True):
    recipes: tuple[Recipe, ...]  # those to show
    raw_tuning: tuple[dict[str, Any], ...]  # tried beside the pipeline's own tuning

    def run(self, lab: Lab, findings: Findings) -> None:
        [p] = lab.run([self._raw_lightgbm], "LightGBM on raw columns")
        bootstrap = lab.resample(lab.full)
        findings.add(SERIES, RAW, {"ne": bootstrap.ne(p), "calibration": bootstrap.calibration(p)})
        fitted = {
            name: f"recipe_{name}" for name in self.recipes if f"recipe_{name}" in lab.predictors
        }
        baselines = {name: name for name in ("lr", "trees", "hybrid")}
        compare(lab, findings, SERIES, baselines | fitted | {"best": "best"})
        findings.relate_to(SERIES, "trees")
        size, low, high = interval(gain(findings.get(SERIES, "best"), findings.get(SERIES, RAW)))
        findings.notes += [
            f"Validation rows chose {lab.predictor('best').recipe['recipe']} as best.",
            f"Its gain over tuned LightGBM on raw columns: {size:.2%} ({low:.2%} to {high:.2%}).",
        ]

    def _raw_lightgbm(self, lab: Lab) -> Array:
        """With all of the rows and the pipeline's own settings, since it is a baseline."""
        training = Training.of(lab.settings)
        tuning = training.trees.tuning + self.raw_tuning
        task = lab.full.task(training.sampling, training.seed)
        raw = [f.group == "contextual" and f.kind != "cross" for f in task.features]
        grown = best_forest(task, training.trees.model_copy(update={"tuning": tuning}), raw)
        return Predictor.boosted(task, grown).probabilities(lab.full.test_matrix)
