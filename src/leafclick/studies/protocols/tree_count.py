"""How NE moves with the number of trees, on prefixes of one forest (He et al., section 5.1)."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from leafclick.model.forest_linear import ForestLinear
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.recommendations import Choice, Option
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome, Trial
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear


class TreeCountStudy(Study, frozen=True):
    counts: tuple[PositiveInt, ...] = Field(min_length=1)
    hybrid_up_to: PositiveInt | None = None  # the linear layer of a large forest is slow to tune

    metrics: ClassVar[tuple[str, ...]] = ("leaves", "kilobytes")

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        counts = sorted(self.counts, reverse=True)
        chosen = inputs.tuned["trees"].choices.of_forest
        changes = {
            "trees.max_trees": counts[0],
            "trees.patience": None,
            "trees.learning_rate": chosen.settings.learning_rate,  # the best count depends on it
        }
        trial = Trial(inputs.training(changes))
        [whole] = inputs.run([partial(_grow, trial, inputs.data)], "the whole forest")
        counts = sorted({*counts, min(chosen.trees, counts[0])}, reverse=True)
        jobs = [partial(_prefix, trial, whole, n, self._has_hybrid(n), inputs.data) for n in counts]
        results = dict(zip(counts[::-1], inputs.run(jobs, "prefixes")[::-1], strict=True))
        with_fitted = Findings()  # the pipeline's own count differs by fold, so it is not shown
        for count, outcomes in results.items():
            with_fitted.add("trees", count, outcomes["trees"].measure(inputs.bootstrap))
        findings.cells |= {c: d for c, d in with_fitted.cells.items() if c.variant in self.counts}
        for count in filter(self._has_hybrid, results):
            findings.add("hybrid", count, results[count]["hybrid"].measure(inputs.bootstrap))
        findings.relate_to("trees", min(self.counts))
        findings.choices.append(_choice(with_fitted, chosen.trees, inputs.params.trees.max_trees))

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": "trees"}

    def answer(self, findings: Findings) -> str:
        best, most = findings.lowest("trees", "validation_log_loss"), max(self.counts)
        if best == most:
            return f"The validation rows prefer the largest forest tried, of {most:,} trees."
        change = findings.get("trees", most).estimate / findings.get("trees", best).estimate - 1
        return (
            f"On the test rows, {most:,} trees are {abs(change):.2%} "
            f"{'worse' if change >= 0 else 'better'} than {best:,}, the round number at which this "
            "study's forest validates best."
        )

    def _has_hybrid(self, count: int) -> bool:
        return count in self.counts and count <= (self.hybrid_up_to or count)


def _choice(findings: Findings, fitted: int, cap: int) -> Choice:
    """Where early stopping ended the pipeline's forest, a higher cap would change nothing."""
    counts: list[Any] = findings.variants("trees")
    stopped = fitted < cap

    def named(option: Option) -> Option:
        label = f"{option.work:,.0f} {'tree' if option.work == 1 else 'trees'}"
        if stopped and option.work == fitted:
            label += f" (where early stopping ends, under the cap of {cap})"
            return option.model_copy(update={"value": str(cap), "label": label})
        return option.model_copy(update={"label": label})

    options = findings.options("trees", {n: n for n in counts if n <= fitted or not stopped})
    return Choice(
        setting="trees.max_trees",
        subject="Trees",
        work="trees",
        current=str(cap),
        current_work=fitted,
        options=tuple(map(named, options)),
        compared=f"the counts up to {fitted:,}" if stopped else "the counts tried",
    )


def _grow(trial: Trial, data: TrainingData) -> ForestLinear:
    return trial.trees.fit(trial.rows(data)[0], None).predictor


def _prefix(
    trial: Trial, whole: ForestLinear, count: int, hybrid: bool, data: TrainingData
) -> dict[str, Outcome]:
    (train, validation), forest = trial.rows(data), whole.trees.first(count)
    size = {"leaves": forest.widths.sum(), "kilobytes": len(forest.text) / 1000}
    prefix = replace(whole, forest=forest, weights={"leaves": forest.values})
    fits = {"trees": Fit(prefix).scored(validation)}
    if hybrid:
        fits["hybrid"] = Linear(trial.training.linear, forest).fit(train, validation)
    return {name: Outcome.of(fit, data.test, **size) for name, fit in fits.items()}
