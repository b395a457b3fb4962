"""What a model loses with each day since it was trained (He et al., section 3.2)."""

from functools import partial

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from leafclick.evaluation.metrics import log_losses
from leafclick.linear.online import SGD
from leafclick.model.inputs import leaf_block
from leafclick.model.predictor import Predictor
from leafclick.studies.ageing import aged_trials, ageing
from leafclick.studies.findings import Findings
from leafclick.studies.lab import Lab
from leafclick.studies.plan import Study
from leafclick.studies.trial import Metrics, Trial, measure

ONLINE = "stale trees, online layer"


class Plan(Study, frozen=True):
    delays: tuple[NonNegativeInt, ...]
    training_days: PositiveInt
    alphas: tuple[PositiveFloat, ...] = Field(min_length=1)

    def run(self, lab: Lab, findings: Findings) -> None:
        trial = Trial(lab.training(), ("trees", "hybrid"))
        trials = aged_trials(lab, trial, self.delays, self.training_days)
        results = lab.run([partial(_measure, t, self.alphas) for t in trials.values()], "delays")
        for series in results[0]:
            for delay, result in zip(trials, results, strict=True):
                findings.add(series, delay, result[series])
        findings.relate_to("hybrid", max(trials))
        loss = ageing({delay: findings.get("hybrid", delay) for delay in trials}, lab.bootstrap)
        how = f"The hybrid with a delay of {min(trials)} days against {max(trials)}."
        findings.effects["ageing"] = loss, how


def _measure(trial: Trial, alphas: tuple[float, ...], lab: Lab) -> dict[str, Metrics]:
    assert trial.parts is not None
    fits = trial.fit(lab)
    online = _kept_fresh(lab, fits["hybrid"].predictor, trial.parts[1].start, alphas)
    return {name: measure(lab, fit) for name, fit in fits.items()} | {ONLINE: online}


def _kept_fresh(lab: Lab, stale: Predictor, start: int, alphas: tuple[float, ...]) -> Metrics:
    """Go on training the linear layer up to the test rows, at the best rate along the way."""
    assert stale.forest is not None
    rows = slice(start, lab.data.split.test_start)
    codes, labels = leaf_block(stale.forest, lab.data.matrix[rows]).values, lab.data.labels[rows]
    widths, offset = stale.forest.widths, stale.intercept + np.log(stale.negative_rate)

    def learn(alpha: float) -> tuple[float, SGD]:
        learner = SGD(widths, "per_coordinate", alpha, offset=offset)
        learner.state[:, 0] = stale.weights["leaves"]
        return log_losses(labels, learner.learn(codes, labels)).mean(), learner

    _, learner = min(map(learn, alphas), key=lambda outcome: outcome[0])
    p = learner.predict(stale.encoder.encode(lab.data.test_matrix))
    return {"ne": lab.bootstrap.ne(p), "calibration": lab.bootstrap.calibration(p)}
