"""Refit with one setting changed at a time."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from leafclick.config import Config
from leafclick.schema import NotEnoughData
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.lab import Lab
from leafclick.studies.plan import Figure, Study
from leafclick.studies.trial import Metrics, ModelName, Training, Trial


class Plan(Study, frozen=True):
    vary: dict[str, Annotated[tuple[Variant, ...], Field(min_length=1)]]
    fixed: dict[str, Any] = Field(default_factory=dict)
    models: tuple[ModelName, ...] = Field(("hybrid",), min_length=1)
    reference: Variant = None  # what NE is relative to; the last value, if not given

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
        return {value: self.fixed | {key: value} for value in values}

    def check(self, settings: Config) -> None:
        for changes in self._changes().values():
            Training.of(settings.changed(changes), f"The study of {', '.join(self.vary)}")

    def run(self, lab: Lab, findings: Findings) -> None:
        trials = {
            (variant, seed): Trial(lab.training(changes | {"seed": seed}), self.models)
            for variant, changes in reversed(self._changes().items())  # larger values take longer
            for seed in lab.seeds
        }
        outcomes = lab.run([partial(_attempt, trial) for trial in trials.values()], "trials")
        results = dict(zip(trials, outcomes, strict=True))
        for model in self.models:
            for variant in self._changes():
                with findings.unless_lacking((model, variant)):
                    runs = [_outcome(results[variant, seed])[model] for seed in lab.seeds]
                    means = {m: _mean(lab, [run[m] for run in runs]) for m in runs[0]}
                    findings.add(model, variant, means)
        last = list(self._changes())[-1]
        findings.relate_to(self.models[0], last if self.reference is None else self.reference)


def _attempt(trial: Trial, lab: Lab) -> dict[str, Metrics] | NotEnoughData:
    try:
        return trial(lab)
    except NotEnoughData as lack:
        return lack


def _outcome(result: dict[str, Metrics] | NotEnoughData) -> dict[str, Metrics]:
    if isinstance(result, NotEnoughData):
        raise result
    return result


def _mean(lab: Lab, runs: list[Any]) -> Any:
    return lab.bootstrap.across_seeds(runs) if len(runs[0]) > 1 else sum(runs) / len(runs)
