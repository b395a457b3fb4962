"""What a model loses with each day since it was trained (He et al., section 3.2)."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import logit

from leafclick.evaluation.intervals import Draws, interval
from leafclick.features.persistence import load_featurizer
from leafclick.linear.online import SGD
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.inputs import leaf_block
from leafclick.sampling import correction
from leafclick.studies.ageing import FEWEST_DELAYS, add_trend, aged_trials
from leafclick.studies.findings import Effect, Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.recommendations import Choice, Option
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome, Trial
from leafclick.training.data import TrainingData
from leafclick.training.replays import featurizers_at, keyed_rows, served
from leafclick.training.rows import Rows

ONLINE, FROZEN = "stale trees, online layer", "hybrid, never updated"


class FreshnessStudy(Study, frozen=True):
    delays: tuple[NonNegativeInt, ...]
    training_days: PositiveInt
    alphas: tuple[PositiveFloat, ...] = Field(min_length=1)

    effects: ClassVar[tuple[str, ...]] = ("ageing",)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        trial = Trial(inputs.training(), ("trees", "hybrid"))
        trials = aged_trials(inputs.data, trial, self.delays, self.training_days, inputs.is_last)
        jobs = [partial(_run, trial, self.alphas, inputs.data) for trial in trials.values()]
        results = dict(zip(trials, inputs.run(jobs, "delays"), strict=True))
        for series in ("trees", "hybrid", ONLINE):
            for delay, (_, outcomes) in results.items():
                findings.add(series, delay, outcomes[series].measure(inputs.bootstrap))
        hybrids = {delay: hybrid for delay, (hybrid, _) in results.items()}
        _never_updated(inputs, findings, trials, hybrids)
        findings.relate_to("hybrid", max(trials))
        series = FROZEN if inputs.params.serving.refresh == "never" else "hybrid"
        loss = add_trend(findings, series, inputs.bootstrap)
        findings.effects["ageing"] = Effect(
            loss,
            f"Cost in NE of {max(trials) - min(trials)} days without retraining, on the trend",
            f"The hybrid with a delay of {min(trials)} days against {max(trials)}.",
        )
        findings.choices.append(_retraining(inputs.data, trials, hybrids, loss))

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": "delay_days"}

    def answer(self, findings: Findings) -> str:
        delays = findings.variants("hybrid")
        cost = interval(findings.effects["ageing"].draws)
        frozen = (
            findings.get(FROZEN, delays[-1]).estimate / findings.get("hybrid", delays[0]).estimate
            - 1
        )
        verdict = "clearly costs" if cost.low > 0 else "has no clear cost:"
        return (
            f"Going {delays[-1]} days without retraining {verdict} {cost.text()} of NE. With no "
            f"updates in that time either, the cost is {frozen:.2%}."
        )


def _run(
    trial: Trial, alphas: tuple[float, ...], data: TrainingData
) -> tuple[ForestLinear, dict[str, Outcome]]:
    assert trial.parts is not None
    fits, since = trial.fit(data), data.rows[trial.parts[1].start : data.split.test_start]
    hybrid = fits["hybrid"].predictor
    outcomes = {name: Outcome.of(fit, data.test) for name, fit in fits.items()}
    return hybrid, outcomes | {ONLINE: _kept_fresh(hybrid, since, data.test, alphas)}


def _kept_fresh(stale: ForestLinear, rows: Rows, test: Rows, alphas: tuple[float, ...]) -> Outcome:
    """Go on training the linear layer up to the test rows, at the best rate along the way."""
    codes, widths = leaf_block(stale.trees, rows.matrix).values, stale.trees.widths
    offset = stale.intercept + correction(stale.negative_rate)

    def learn(alpha: float) -> tuple[float, SGD]:
        learner = SGD(widths, "per_coordinate", alpha, offset=offset)
        learner.state[:, 0] = stale.weights["leaves"]
        p = learner.learn(codes, rows.labels, weights=rows.weights)
        return rows.log_loss(logit(p)), learner

    _, learner = min(map(learn, alphas), key=lambda outcome: outcome[0])
    return Outcome(learner.predict(stale.encoder.encode(test.matrix)), 1.0, {})


def _never_updated(
    inputs: StudyInputs,
    findings: Findings,
    trials: Mapping[int, Trial],
    hybrids: Mapping[int, ForestLinear],
) -> None:
    """Each hybrid with history that is as old as its trees."""
    data, saved, stalest_first = inputs.data, load_featurizer(inputs.featurizer), list(trials)[::-1]
    stops = [data.rows.positions[_end(trials[delay])] for delay in stalest_first]
    test = list(keyed_rows(saved, inputs.log, data.test.positions))
    p = {
        delay: served(hybrids[delay], featurizer, test, "never")
        for delay, featurizer in zip(
            stalest_first, featurizers_at(saved, inputs.log, stops), strict=True
        )
    }
    for delay in trials:
        findings.add(FROZEN, delay, Outcome(p[delay], 1.0, {}).measure(inputs.bootstrap))


def _retraining(
    data: TrainingData,
    trials: Mapping[int, Trial],
    hybrids: Mapping[int, ForestLinear],
    loss: Draws,
) -> Choice:
    """The models that end before the validation rows show there what a day of age costs."""
    unseen = [delay for delay in trials if _end(trials[delay]) <= data.split.validation_start]
    about = {"setting": None, "subject": "Retraining", "work": "daily retrainings"}
    choice = Choice(**about, current="unknown", current_work=1, options=())
    if len(unseen) < FEWEST_DELAYS:
        return choice.model_copy(update={"doubt": "Too few days precede the validation rows."})
    losses = [data.validation.log_loss(hybrids[d].log_odds(data.validation.matrix)) for d in unseen]
    per_day = max(np.polyfit(unseen, losses, 1)[0] / np.mean(losses), 0)
    span = max(trials) - min(trials)
    options = [  # retrained every n days, a model is on average (n - 1) / 2 days older than daily
        Option(
            value=f"every {n} days" if n > 1 else "daily",
            work=1 / n,
            validation_cost=per_day * (n - 1) / 2,
            cost=interval(loss / span * (n - 1) / 2),
        )
        for n in range(1, span + 2)
    ]
    return choice.model_copy(update={"options": tuple(options)})


def _end(trial: Trial) -> int:
    assert trial.parts is not None
    return int(trial.parts[1].stop)
