"""How NE moves with the number of trees, on prefixes of one forest (He et al., section 5.1)."""

from dataclasses import replace
from functools import partial

from pydantic import Field, PositiveInt

from leafclick.model.predictor import Predictor
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome, Trial
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear


class Plan(Study, frozen=True):
    counts: tuple[PositiveInt, ...] = Field(min_length=1)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        counts = sorted(self.counts, reverse=True)
        rate = inputs.tuned["trees"].recipe["learning_rate"]  # the number of trees depends on it
        changes = {
            "trees.max_trees": counts[0],
            "trees.patience": None,
            "trees.learning_rate": rate,
        }
        trial = Trial(inputs.training(changes))
        [whole] = inputs.run([partial(_grow, trial, inputs.data)], "the whole forest")
        results = inputs.run(
            [partial(_prefix, trial, whole, count, inputs.data) for count in counts], "prefixes"
        )
        for model in ("trees", "hybrid"):
            for count, result in zip(counts[::-1], results[::-1], strict=True):
                findings.add(model, count, result[model].measure(inputs.bootstrap))
        findings.relate_to("trees", counts[-1])
        best = min(counts, key=lambda n: findings.get("trees", n, "validation_log_loss")[0])
        findings.notes.append(f"Of these counts, validation rows prefer {best:,} trees.")


def _grow(trial: Trial, data: TrainingData) -> Predictor:
    return trial.trees.fit(trial.rows(data)[0], None).predictor


def _prefix(trial: Trial, whole: Predictor, count: int, data: TrainingData) -> dict[str, Outcome]:
    assert whole.forest is not None
    (train, validation), forest = trial.rows(data), whole.forest.first(count)
    size = {"leaves": forest.widths.sum(), "kilobytes": len(forest.text) / 1000}
    fits = {
        "trees": Fit.of(
            replace(whole, forest=forest, weights={"leaves": forest.values}), validation
        ),
        "hybrid": Linear(trial.training.linear, forest).fit(train, validation),
    }
    return {name: Outcome.of(fit, data.test, **size) for name, fit in fits.items()}
