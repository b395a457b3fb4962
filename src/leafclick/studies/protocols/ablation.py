"""Refit with one setting changed at a time."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from leafclick.schema import Frozen, NotEnoughData
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.recommendations import Choice
from leafclick.studies.study import Figure, Study
from leafclick.studies.trial import EVERY_ROW, ModelName, Outcome, Trial
from leafclick.training.settings import TrainingConfig


class Recommend(Frozen, frozen=True):
    """Recommend the smallest value that is good enough."""

    subject: str  # the setting, in words
    saves: str  # what a smaller value needs less of, in proportion


class AblationStudy(Study, frozen=True):
    vary: dict[str, Annotated[tuple[Variant, ...], Field(min_length=1)]]
    fixed: dict[str, Any] = Field(default_factory=dict)
    models: tuple[ModelName, ...] = Field(("hybrid",), min_length=1)
    reference: Variant = None  # what NE is relative to; the last value, if not given
    recommend: Recommend | None = None

    metrics: ClassVar[tuple[str, ...]] = (
        "ne_uncorrected",
        "calibration_uncorrected",
        "click_share",
    )

    @model_validator(mode="before")
    @classmethod
    def _label_the_axis(cls, values: Any) -> Any:
        varied = values.get("vary")
        return (
            {"figures": [Figure(x=", ".join(varied))], **values}
            if isinstance(varied, dict)
            else values
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.vary) != 1:
            raise ValueError("vary: name exactly one setting")
        for key in (*self.vary, *self.fixed):
            if key.split(".")[0] not in ("sampling", "trees", "linear"):
                raise ValueError(f"{key}: a study can change sampling, trees and linear only")
        if self.recommend and not all(isinstance(v, int | float) for v in self._changes()):
            raise ValueError("recommend: the values under vary must be numbers")
        named = [
            v
            for claim in self.claims.values()
            if not claim.effect
            for v in (claim.subject, *claim.rivals)
        ]
        for variant in named + ([] if self.reference is None else [self.reference]):
            if variant not in self._changes():
                raise ValueError(f"{variant!r} is not among the values under vary")
        return self

    def _changes(self) -> dict[Variant, dict[str, Any]]:
        [(key, values)] = self.vary.items()
        fixed = (EVERY_ROW if key.startswith("sampling.") else {}) | self.fixed
        return {value: fixed | {key: value} for value in values}

    def check(self, training: TrainingConfig) -> None:
        for changes in self._changes().values():
            training.changed(changes, f"The study of {', '.join(self.vary)}")

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        trials = {
            (variant, seed): Trial(inputs.training(changes | {"seed": seed}), self.models)
            for variant, changes in reversed(self._changes().items())  # larger values take longer
            for seed in inputs.params.seeds
        }
        outcomes = inputs.run(
            [partial(_attempt, inputs.job(trial)) for trial in trials.values()], "trials"
        )
        results = dict(zip(trials, outcomes, strict=True))
        for model in self.models:
            for variant in self._changes():
                with findings.unless_lacking((model, variant)):
                    runs = [
                        _outcome(results[variant, seed])[model].measure(inputs.bootstrap)
                        for seed in inputs.params.seeds
                    ]
                    mean = inputs.bootstrap.across_seeds
                    findings.add(model, variant, {m: mean([r[m] for r in runs]) for m in runs[0]})
        last = list(self._changes())[-1]
        findings.relate_to(self.models[0], last if self.reference is None else self.reference)
        if self.recommend:
            findings.choices.append(self._choice(self.recommend, inputs.params, findings))

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": next(iter(self.vary))}

    def answer(self, findings: Findings) -> str:
        if self.recommend:
            return ""
        return f"Validation rows prefer {findings.lowest(self.models[0], 'validation_log_loss')}."

    def _choice(self, names: Recommend, params: TrainingConfig, findings: Findings) -> Choice:
        [(setting, values)] = self.vary.items()
        current, work = attrgetter(setting)(params), {v: float(str(v)) for v in values}
        return Choice(
            setting=setting,
            subject=names.subject,
            work=names.saves,
            current=str(next((value for value in values if value == current), current)),
            current_work=current if isinstance(current, int | float) else max(work.values()),
            options=findings.options(self.models[0], work),
        )


def _attempt(job: Callable[[], dict[str, Outcome]]) -> dict[str, Outcome] | NotEnoughData:
    try:
        return job()
    except NotEnoughData as lack:
        return lack


def _outcome(result: dict[str, Outcome] | NotEnoughData) -> dict[str, Outcome]:
    if isinstance(result, NotEnoughData):
        raise result
    return result
