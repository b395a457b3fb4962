"""What scaling does for plain gradient descent, and for the minimum that a good solver finds."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse
from scipy.special import expit

from leafclick.evaluation.intervals import PROBES
from leafclick.features.feature import Feature
from leafclick.features.scaling import Scaler, Variant, fit_scaler
from leafclick.schema import Array
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.protocols.structure import compare
from leafclick.studies.study import Study
from leafclick.training.data import TrainingData

CONVERGED = "at convergence"


class Problem(NamedTuple):
    features: Sequence[Feature]
    x: Array
    y: Array
    test_x: Array
    test_y: Array


class Descent(NamedTuple):
    losses: Array  # training loss, (checkpoints, rates)
    accuracy: Array  # on the test rows, per rate


class Plan(Study, frozen=True):
    rates: tuple[PositiveFloat, ...] = Field(min_length=1)
    steps: PositiveInt
    cancer_splits: int = Field(ge=2)
    log_samples: int = Field(ge=2)
    log_rows: PositiveInt

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        variants = inputs.params.normalizations
        converged = {str(variant): inputs.tuned[f"lr_{variant}"] for variant in variants}
        compare(converged, inputs.data.test, inputs.bootstrap, findings, CONVERGED)
        findings.relate_to(CONVERGED, variants[0])
        sources = {"breast cancer": self.cancer_splits, "click log": self.log_samples}
        cases = [(source, variant) for source in sources for variant in variants]
        jobs = [
            partial(self._repeat, source, variant, sources[source], inputs.data, inputs.params.seed)
            for source, variant in cases
        ]
        for (source, variant), runs in zip(cases, inputs.run(jobs, "descents"), strict=True):
            self._record(findings, f"{source}, {variant}", runs, inputs.params.seed)

    def _repeat(
        self, source: str, variant: Variant, times: int, data: TrainingData, seed: int
    ) -> list[Descent]:
        rng = np.random.default_rng(seed)
        draw = (
            cancer_problem
            if source == "breast cancer"
            else partial(_log_problem, data, self.log_rows)
        )
        problems = [draw(rng) for _ in range(times)]
        return [descend(problem, variant, self.rates, self.steps, rng) for problem in problems]

    def _record(self, findings: Findings, series: str, runs: list[Descent], seed: int) -> None:
        """Means over the repeats, with intervals from resampling them."""
        n = len(runs)
        picks = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), 1000)
        weights = np.vstack([np.ones(n), picks, np.ones((PROBES, n))]) / n
        losses, accuracy = np.array([r.losses for r in runs]), np.array([r.accuracy for r in runs])
        for k, rate in enumerate(self.rates):
            final = {"final_loss": weights @ losses[:, -1, k], "accuracy": weights @ accuracy[:, k]}
            findings.add(series, rate, final)
            for step, loss in zip(checkpoints(self.steps), losses[:, :, k].T, strict=True):
                findings.add(series, rate, {"training_loss": weights @ loss}, step=step)


def checkpoints(steps: int) -> list[int]:
    return np.unique(np.geomspace(1, steps, 12).round().astype(int)).tolist()


def cancer_problem(rng: np.random.Generator) -> Problem:
    """scikit-learn's breast cancer data, split 80/20 at random."""
    from sklearn.datasets import load_breast_cancer

    x, y = load_breast_cancer(return_X_y=True)
    train, test = np.split(rng.permutation(len(y)), [len(y) * 4 // 5])
    features = [Feature(str(j), "contextual", "number") for j in range(x.shape[1])]
    return Problem(features, x[train], y[train], x[test], y[test])


def _log_problem(data: TrainingData, rows: int, rng: np.random.Generator) -> Problem:
    train, test = (
        part[np.sort(rng.permutation(len(part))[:rows])] for part in (data.train, data.test)
    )
    return Problem(data.features, train.matrix, train.labels, test.matrix, test.labels)


def descend(
    problem: Problem, variant: Variant, rates: Sequence[float], steps: int, rng: np.random.Generator
) -> Descent:
    """Full-batch gradient descent at each fixed rate, on inputs scaled by the training rows."""
    scaler = fit_scaler(problem.x, problem.features, variant)
    x, y = _inputs(scaler, problem.x), problem.y[:, None].astype(float)
    transposed, pace = x.T, np.array(rates) / len(y)
    weights = np.tile(0.001 * rng.random((x.shape[1], 1)), len(rates))
    losses, wanted = [], set(checkpoints(steps))
    score = x @ weights
    for step in range(1, steps + 1):
        weights += pace * (transposed @ (y - expit(score)))
        score = x @ weights
        if step in wanted:
            losses.append((np.logaddexp(0, score) - y * score).mean(axis=0))
    predicted = _inputs(scaler, problem.test_x) @ weights > 0
    return Descent(np.array(losses), (predicted == problem.test_y[:, None]).mean(axis=0))


def _inputs(scaler: Scaler, matrix: Array) -> Array:
    """The scaled quantities and a constant. These few rows can afford one-hot bins."""
    values = np.column_stack([scaler.transform(matrix), np.ones(len(matrix))])
    if scaler.widths is None:
        return values
    widths = np.append(scaler.widths, 2)
    active = (values + np.cumsum(widths) - widths).astype(int)
    rows = np.arange(len(values) + 1) * len(widths)
    return sparse.csr_array(
        (np.ones(active.size), active.ravel(), rows), (len(values), widths.sum())
    )
