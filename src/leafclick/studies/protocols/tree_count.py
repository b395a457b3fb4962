"""How NE moves with the number of trees, on prefixes of one forest (He et al., section 5.1)."""

from dataclasses import replace
from functools import partial

from pydantic import Field, PositiveInt

from leafclick.model.layer import as_fitted, fit_hybrid
from leafclick.model.predictor import Predictor
from leafclick.studies.findings import Findings
from leafclick.studies.lab import Lab
from leafclick.studies.plan import Study
from leafclick.studies.trial import Metrics, Trial, measure
from leafclick.trees.boosting import BoostedForest, grow


class Plan(Study, frozen=True):
    counts: tuple[PositiveInt, ...] = Field(min_length=1)

    def run(self, lab: Lab, findings: Findings) -> None:
        counts = sorted(self.counts, reverse=True)
        rate = lab.predictor("trees").recipe["learning_rate"]  # the number of trees depends on it
        changes = {
            "trees.max_trees": counts[0],
            "trees.patience": None,
            "trees.learning_rate": rate,
        }
        trial = Trial(lab.training(changes))
        [grown] = lab.run([partial(_grow, trial)], "the whole forest")
        results = lab.run([partial(_prefix, trial, grown, count) for count in counts], "prefixes")
        for model in ("trees", "hybrid"):
            for count, result in zip(counts[::-1], results[::-1], strict=True):
                findings.add(model, count, result[model])
        findings.relate_to("trees", counts[-1])
        best = min(counts, key=lambda n: findings.get("trees", n, "validation_log_loss")[0])
        findings.notes.append(f"Of these counts, validation rows prefer {best:,} trees.")


def _grow(trial: Trial, lab: Lab) -> BoostedForest:
    task = trial.task(lab)
    return grow(task.examples(task.train), None, task.columns(), trial.training.trees, task.seed)[0]


def _prefix(trial: Trial, whole: BoostedForest, count: int, lab: Lab) -> dict[str, Metrics]:
    task, forest = trial.task(lab), whole.forest.first(count)
    size = {"leaves": forest.widths.sum(), "kilobytes": len(forest.text) / 1000}
    fits = {
        "trees": as_fitted(task, Predictor.boosted(task, replace(whole, forest=forest))),
        "hybrid": fit_hybrid(task, forest, trial.training.linear),
    }
    return {name: measure(lab, fit) | size for name, fit in fits.items()}
