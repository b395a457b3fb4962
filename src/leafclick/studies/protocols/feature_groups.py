"""Historical against contextual features (He et al., section 5.3)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import gain, interval
from leafclick.schema import Array, NotEnoughData
from leafclick.studies.ageing import add_line, add_trend, aged_trials
from leafclick.studies.findings import Effect, Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.protocols.importance import ranked_features
from leafclick.studies.study import Study
from leafclick.studies.trial import Trial
from leafclick.training.data import TrainingData

GROUPS = ("historical", "contextual")
ALL_ROWS, NEW, KNOWN = "all rows", "new users or items", "known users and items"
FEWEST_CLICKS = 30  # among the new rows, and among the known


class FeatureGroupsStudy(Study, frozen=True):
    contextual: dict[str, Any]  # changes for the trees that see no history
    delays: tuple[NonNegativeInt, ...]
    training_days: PositiveInt

    metrics: ClassVar[tuple[str, ...]] = ("ne_to_fresh",)
    effects: ClassVar[tuple[str, ...]] = ("cold_start", "context_ageing")

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        groups = np.array([feature.group for feature in inputs.data.features])
        if "historical" not in groups:
            raise NotEnoughData("The dataset names no entities, so it has no historical features.")
        trials = {
            "contextual": Trial(
                inputs.training(self.contextual), used=tuple(groups == "contextual")
            ),
            "all": Trial(inputs.training()),
            "historical": Trial(inputs.training(), used=tuple(groups == "historical")),
        }
        outcomes = inputs.run([inputs.job(trial) for trial in trials.values()], "groups")
        predictions = {name: o["hybrid"].p for name, o in zip(trials, outcomes, strict=True)}
        for name in ("all", *GROUPS):
            findings.add(ALL_ROWS, name, {"ne": inputs.bootstrap.ne(predictions[name])})
        findings.relate_to(ALL_ROWS, "contextual")
        with findings.unless_lacking("historical_share"):
            historical = groups[ranked_features(inputs.tuned["trees"])[0]] == "historical"
            for k, count in enumerate(historical.cumsum(), 1):
                findings.add("forest", "all features", {"historical_share": count / k}, step=k)
        with findings.unless_lacking("cold_start"):
            _cold_start(inputs.data, inputs.bootstrap, findings, predictions)
        with findings.unless_lacking("context_ageing"):
            self._ageing(inputs, findings, trials)

    def describe(self, series: str) -> dict[str, str]:
        if series in (NEW, KNOWN):
            return {"subset": series}
        return {"setting": "delay_days"} if series.startswith((*GROUPS, "difference")) else {}

    def answer(self, findings: Findings) -> str:
        history, context, both = (findings.get(ALL_ROWS, name) for name in (*GROUPS, "all"))
        first, second = (interval(alone / both - 1).text() for alone in (context, history))
        return (
            f"Leaving out history costs {first} of NE. Leaving out context costs {second}. A "
            "category's past click rate counts as history, so its column may matter even where "
            "context adds little."
        )

    def _ageing(self, inputs: StudyInputs, findings: Findings, trials: dict[str, Trial]) -> None:
        loss = {}
        for group in GROUPS:
            aged = aged_trials(
                inputs.data, trials[group], self.delays, self.training_days, inputs.is_last
            )
            results = inputs.run([inputs.job(trial) for trial in aged.values()], f"{group} delays")
            ne = {
                d: inputs.bootstrap.ne(result["hybrid"].p)
                for d, result in zip(aged, results, strict=True)
            }
            for delay in ne:
                findings.add(
                    group, delay, {"ne": ne[delay], "ne_to_fresh": ne[delay] / ne[min(ne)]}
                )
            loss[group] = add_trend(findings, group, inputs.bootstrap)
        how = f"What {max(ne)} days cost a contextual model, less what they cost a historical one."
        excess = loss["contextual"] - loss["historical"]
        add_line(findings, "difference of the trends", list(ne), excess)
        measures = "Extra cost in NE of ageing for a contextual model, on the trends"
        findings.effects["context_ageing"] = Effect(excess, measures, how)


def _cold_start(
    data: TrainingData, bootstrap: Bootstrap, findings: Findings, predictions: dict[str, Array]
) -> None:
    new, gains = _is_new(data), {}
    for series, rows in ((NEW, new), (KNOWN, ~new)):
        if (clicks := np.count_nonzero(bootstrap.labels[rows])) < FEWEST_CLICKS:
            raise NotEnoughData(f"The test rows of {series} hold only {clicks} clicks.")
        ne = {name: bootstrap.ne(p, among=rows) for name, p in predictions.items()}
        for name in ("all", *GROUPS):
            findings.add(series, name, {"ne": ne[name], "relative_ne": ne[name] / ne["contextual"]})
        gains[series] = gain(ne["all"], ne["historical"])
    how = f"Context's gain on the {new.mean():.1%} of rows that are new, less that on the rest."
    gains["difference"] = gains[NEW] - gains[KNOWN]
    for rows_of, draws in gains.items():
        findings.add("context", rows_of, {"gain": draws})
    measures = "Extra gain in NE from context on new users and items"
    findings.effects["cold_start"] = Effect(gains["difference"], measures, how)


def _is_new(data: TrainingData) -> Array:
    """Test rows whose user or item has no history yet."""
    schema, first = data.schema, dict[tuple[str, ...], int]()
    for j, feature in enumerate(data.features):
        if feature.group == "historical" and feature.columns in ((schema.user,), (schema.item,)):
            first.setdefault(feature.columns, j)  # an entity's first feature counts impressions
    if not first:
        raise NotEnoughData("The dataset keeps history for neither a user nor an item.")
    return (data.test.matrix[:, list(first.values())] == 0).any(axis=1)
