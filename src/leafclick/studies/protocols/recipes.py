"""More recipes than the pipeline chooses `best` from, beside LightGBM on the log's raw columns."""

from functools import partial
from typing import Any, ClassVar

from leafclick.evaluation.intervals import gain, interval
from leafclick.model.predictor import Predictor
from leafclick.schema import SLATE
from leafclick.storage import read_json
from leafclick.studies.config import StudyParams
from leafclick.studies.findings import Effect, Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.protocols.structure import compare
from leafclick.studies.study import Study
from leafclick.training.choices import Tuning
from leafclick.training.data import TrainingData
from leafclick.training.recipes import Baselines, Recipe, fit_recipes
from leafclick.training.trees import Trees

SERIES, UNREFITTED, RAW = "model", "before the refit", "lightgbm_raw"
BASELINES = ("lr", "trees", "hybrid")


class RecipesStudy(Study, frozen=True):
    recipes: tuple[Recipe, ...]
    raw_tuning: tuple[dict[str, Any], ...]  # tried beside the pipeline's own tuning

    within_row_budget: ClassVar[bool] = False
    effects: ClassVar[tuple[str, ...]] = ("features_add",)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        data, measured = inputs.data, inputs.measured
        job = partial(self._raw_lightgbm, data, inputs.params)
        [raw] = inputs.run([job], "LightGBM on raw columns")
        models = {RAW: raw} | {name: measured[name] for name in (*BASELINES, "best")}
        compare(models, data.test, inputs.bootstrap, findings, SERIES)
        findings.relate_to(SERIES, "trees")
        # Refitting every recipe would double the study's time and hardly change their order.
        series = UNREFITTED if inputs.params.refit else SERIES
        tuned = Findings()
        compare(self._recipes(inputs), data.test, inputs.bootstrap, tuned, series)
        tuned.relate_to(series, "trees")
        findings.cells |= tuned.cells
        added = gain(findings.get(SERIES, "trees"), findings.get(SERIES, RAW))
        findings.effects["features_add"] = Effect(added, "Gain in NE of trees over raw columns")
        chosen = Tuning(**read_json(inputs.tuning)).recipe
        findings.notes.append(f"The validation rows chose the recipe “{chosen}”.")

    def answer(self, findings: Findings) -> str:
        size = interval(gain(findings.get(SERIES, "best"), findings.get(SERIES, RAW)))
        series = UNREFITTED if any(c.series == UNREFITTED for c in findings.cells) else SERIES
        when = f", {UNREFITTED}" if series == UNREFITTED else ""
        return (
            f"Of this study's recipes{when}, “{findings.lowest(series)}” has the lowest NE on the "
            "test rows, which choose nothing. The gain of the chosen model over tuned LightGBM on "
            f"the log's columns alone is {size.text()}."
        )

    def _recipes(self, inputs: StudyInputs) -> dict[str, Predictor]:
        """The recipes and the baselines, tuned on the validation rows but fitted without them."""
        params, data = inputs.params, inputs.data
        rows = data.train.sampled(params.sampling, params.seed), data.validation
        base = Baselines.tuned(params, inputs.tuned, params.best.trees)
        fits = fit_recipes(self.recipes, base, *rows, cross_validate=False)
        fitted = (name for name in (*BASELINES, *self.recipes) if name in fits)
        return {name: fits[name].predictor.simplified() for name in fitted}

    def _raw_lightgbm(self, data: TrainingData, params: StudyParams) -> Predictor:
        """With all of the rows and the pipeline's own settings, since it is a baseline."""
        config = params.trees.model_copy(update={"tuning": params.trees.tuning + self.raw_tuning})
        raw = tuple(
            f.group == "contextual" and f.kind != "cross" and SLATE not in f.columns
            for f in data.features
        )
        learner, sampling = Trees(config, params.seed, raw), (params.sampling, params.seed)
        tuned = learner.fit(data.train.sampled(*sampling), data.validation)
        if not params.refit:
            return tuned.predictor
        rows = data.before_test.sampled(*sampling)
        return learner.with_choices(tuned.choices).fit(rows, None).predictor
