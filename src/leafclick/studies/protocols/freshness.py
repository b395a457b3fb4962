"""What a model loses with each day since it was trained (He et al., section 3.2)."""

from functools import partial

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import logit

from leafclick.linear.online import SGD
from leafclick.model.inputs import leaf_block
from leafclick.model.predictor import Predictor
from leafclick.sampling import correction
from leafclick.studies.ageing import aged_trials, ageing
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome, Trial
from leafclick.training.data import TrainingData
from leafclick.training.rows import Rows

ONLINE = "stale trees, online layer"


class Plan(Study, frozen=True):
    delays: tuple[NonNegativeInt, ...]
    training_days: PositiveInt
    alphas: tuple[PositiveFloat, ...] = Field(min_length=1)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        trial = Trial(inputs.training(), ("trees", "hybrid"))
        trials = aged_trials(inputs.data, trial, self.delays, self.training_days)
        results = inputs.run(
            [partial(_run, t, self.alphas, inputs.data) for t in trials.values()], "delays"
        )
        for series in results[0]:
            for delay, result in zip(trials, results, strict=True):
                findings.add(series, delay, result[series].measure(inputs.bootstrap))
        findings.relate_to("hybrid", max(trials))
        loss = ageing({delay: findings.get("hybrid", delay) for delay in trials}, inputs.bootstrap)
        how = f"The hybrid with a delay of {min(trials)} days against {max(trials)}."
        findings.effects["ageing"] = loss, how


def _run(trial: Trial, alphas: tuple[float, ...], data: TrainingData) -> dict[str, Outcome]:
    assert trial.parts is not None
    fits, since = trial.fit(data), data.rows[trial.parts[1].start : data.split.test_start]
    online = _kept_fresh(fits["hybrid"].predictor, since, data.test, alphas)
    return {name: Outcome.of(fit, data.test) for name, fit in fits.items()} | {ONLINE: online}


def _kept_fresh(stale: Predictor, rows: Rows, test: Rows, alphas: tuple[float, ...]) -> Outcome:
    """Go on training the linear layer up to the test rows, at the best rate along the way."""
    assert stale.forest is not None
    codes, widths = leaf_block(stale.forest, rows.matrix).values, stale.forest.widths
    offset = stale.intercept + correction(stale.negative_rate)

    def learn(alpha: float) -> tuple[float, SGD]:
        learner = SGD(widths, "per_coordinate", alpha, offset=offset)
        learner.state[:, 0] = stale.weights["leaves"]
        return rows.log_loss(logit(learner.learn(codes, rows.labels))), learner

    _, learner = min(map(learn, alphas), key=lambda outcome: outcome[0])
    return Outcome(learner.predict(stale.encoder.encode(test.matrix)), 1.0, {})
