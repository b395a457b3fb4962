"""What scaling does for plain gradient descent, and for the minimum that a good solver finds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Draws
from leafclick.features.scaling import Variant, fit_scaler
from leafclick.model.inputs import GROUPS
from leafclick.schema import Array, NotEnoughData
from leafclick.studies.descent import Descent, Problem, cancer_problem, checkpoints, descend
from leafclick.studies.findings import Effect, Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.magnitudes import roughly
from leafclick.studies.recommendations import Choice
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome
from leafclick.training.choices import Choices
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.linear import like, penalties_carry_over
from leafclick.training.settings import TrainingConfig

CONVERGED, CANCER, LOG = "at convergence", "breast cancer", "click log"
COMPARED: tuple[Variant, ...] = ("none", "minmax", "standard")  # what the claims are about
SCALER_ROWS = 100_000
PREFIXES = {CANCER: "cancer_", LOG: ""}  # of each data set's effects
EFFECTS = ("standard_over_raw", "standard_over_minmax", "rate_ratio")


class NormalizationStudy(Study, frozen=True):
    rates: tuple[PositiveFloat, ...] = Field(min_length=1)
    steps: PositiveInt
    cancer_splits: int = Field(ge=2)
    log_samples: int = Field(ge=2)
    log_rows: PositiveInt

    metrics: ClassVar[tuple[str, ...]] = ("final_loss", "accuracy")
    effects: ClassVar[tuple[str, ...]] = tuple(p + e for p in PREFIXES.values() for e in EFFECTS)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        _converged(inputs, findings)
        variants = list(dict.fromkeys([*COMPARED, *inputs.params.normalizations]))
        for source in (CANCER, LOG):
            if source == LOG and "numbers" not in inputs.tuned["lr"].predictor.weights:
                raise NotEnoughData("The log has no numeric feature that varies.")
            descents = partial(self._descents, source, inputs.data, inputs.params.seed)
            found = inputs.run([partial(descents, variant) for variant in variants], source)
            runs = dict(zip(variants, found, strict=True))
            for variant in variants:
                self._record(findings, f"{source}, {variant}", runs[variant], inputs.bootstrap)
            effects = zip(EFFECTS, _effects(runs, inputs.bootstrap), strict=True)
            findings.effects |= {PREFIXES[source] + name: effect for name, effect in effects}

    def describe(self, series: str) -> dict[str, str]:
        if series.startswith(CANCER):
            return {"setting": "learning_rate", "dataset": CANCER}
        return {} if series == CONVERGED else {"setting": "learning_rate", "subset": "samples"}

    def answer(self, findings: Findings) -> str:
        if "rate_ratio" not in findings.effects:
            return ""
        gain, ratio = (findings.effects[e].draws.estimate for e in (EFFECTS[0], "rate_ratio"))
        return (
            f"On samples of this log, {self.steps:,} steps of gradient descent reach a training "
            f"loss that is {abs(gain):.1%} {'lower' if gain >= 0 else 'higher'} with standardized "
            f"inputs than with raw ones. The rate can be about {roughly(10**ratio)} times as high. "
            "The pipeline's LR is trained until it converges, so another scaling may suit it."
        )

    def _descents(
        self, source: str, data: TrainingData, seed: int, variant: Variant
    ) -> list[Descent]:
        """Every variant meets the same samples, so their differences are paired."""
        rng = np.random.default_rng(seed)
        if source == CANCER:
            problems = [cancer_problem(rng) for _ in range(self.cancer_splits)]
        else:
            problems = [_log_problem(data, self.log_rows, rng) for _ in range(self.log_samples)]
        search = variant in COMPARED
        return [descend(p, variant, self.rates, self.steps, rng, search) for p in problems]

    def _record(
        self, findings: Findings, series: str, runs: list[Descent], bootstrap: Bootstrap
    ) -> None:
        for rate in sorted(set.intersection(*(set(run.rates.tolist()) for run in runs))):
            losses = np.array([run.losses[:, run.rates == rate].ravel() for run in runs])
            accuracy = np.concatenate([run.accuracy[run.rates == rate] for run in runs])
            final = _positive_mean(losses[:, -1], bootstrap)
            right = _mean(accuracy, bootstrap).clip(-np.inf, 1)
            findings.add(series, rate, {"final_loss": final, "accuracy": right})
            for step, loss in zip(checkpoints(self.steps), losses.T, strict=True):
                findings.add(series, rate, {"training_loss": _positive_mean(loss, bootstrap)}, step)


def _converged(inputs: StudyInputs, findings: Findings) -> None:
    """Plain LR under each variant. The pipeline's own fits serve where they are comparable."""
    variants, data, start = inputs.params.normalizations, inputs.data, inputs.tuned["lr"].choices
    fits = {v: inputs.tuned[f"lr_{v}"].scored(data.validation) for v in variants}
    if inputs.params.linear.screening_margin is not None:
        every = list(dict.fromkeys([*COMPARED, *variants]))
        # Screening may have cut `bins` short, and a row budget leaves this study fewer rows.
        again = [v for v in every if v not in fits or v == "bins" or data.max_rows]
        jobs = [partial(_tuned, inputs.training(), start, data, variant) for variant in again]
        fits |= zip(again, inputs.run(jobs, CONVERGED), strict=True)
        fits = {variant: fits[variant] for variant in every}
    for variant, fit in fits.items():
        findings.add(CONVERGED, variant, Outcome.of(fit, data.test).measure(inputs.bootstrap))
    options = findings.options(CONVERGED, dict.fromkeys(fits, 1), form="[{}]")
    findings.relate_to(CONVERGED, findings.lowest(CONVERGED, "validation_log_loss"))
    findings.choices.append(
        Choice(
            setting="normalizations",
            subject="Normalization",
            work="fits of plain LR",
            current=f"[{', '.join(variants)}]",
            current_work=len(variants),
            options=options,
        )
    )


def _tuned(config: TrainingConfig, start: Choices, data: TrainingData, variant: Variant) -> Fit:
    sample = data.train.matrix[:: len(data.train) // SCALER_ROWS + 1]
    scaler = fit_scaler(sample, data.features, variant, config.linear.clip_outliers)
    learner = like(config.linear, scaler, start)
    if variant == start.normalization:  # the search has been made
        learner = replace(learner.with_choices(start), separately=())
    elif not penalties_carry_over(start, scaler):
        learner = replace(learner, separately=GROUPS)
    return learner.fit(data.train.sampled(config.sampling, config.seed), data.validation)


def _effects(runs: Mapping[Variant, list[Descent]], bootstrap: Bootstrap) -> list[Effect]:
    loss = {variant: np.array([run.lowest_loss for run in runs[variant]]) for variant in COMPARED}
    rate = {variant: np.array([run.largest_rate for run in runs[variant]]) for variant in COMPARED}
    typical = {variant: float(f"{np.median(rates):.1g}") for variant, rates in rate.items()}
    gain = "Gain in final training loss of standardized over {} inputs, each at its best rate"

    def gain_over(other: Variant) -> Draws:
        return 1 - np.exp(_mean(np.log(loss["standard"] / loss[other]), bootstrap))

    return [
        Effect(gain_over("none"), gain.format("raw")),
        Effect(gain_over("minmax"), gain.format("min-max")),
        Effect(
            _mean(np.log10(rate["standard"] / rate["none"]), bootstrap),
            "The largest rate that converges on standardized inputs, over that on raw ones",
            f"Those rates are about {typical['standard']:g} and {typical['none']:g}, found from "
            "the curvature of the loss. The factor mostly "
            "reflects the unit of the largest raw number.",
        ),
    ]


def _mean(repeats: Array, bootstrap: Bootstrap) -> Draws:
    error = repeats.std(ddof=1) / np.sqrt(len(repeats))
    return repeats.mean() + bootstrap.noise(error, len(repeats) - 1)


def _positive_mean(repeats: Array, bootstrap: Bootstrap) -> Draws:
    """With an interval on the log scale, since the losses of diverging runs vary by factors."""
    return repeats.mean() * np.exp(_mean(repeats / repeats.mean() - 1, bootstrap).clip(-50, 50))


def _log_problem(data: TrainingData, rows: int, rng: np.random.Generator) -> Problem:
    train, test = (
        part[np.sort(rng.permutation(len(part))[:rows])] for part in (data.train, data.test)
    )
    arrays = train.matrix, train.labels, test.matrix, test.labels
    return Problem(data.features, *arrays, train.weights, test.weights)
