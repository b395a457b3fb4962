"""How often a served model must be updated with new labels.

The same model is replayed under each refresh: as tuned on the validation rows, which choose, and
as the report measures it on the test rows.
"""

from typing import ClassVar

from pydantic import Field
from scipy.special import logit

from leafclick.evaluation.intervals import Draws, interval
from leafclick.features.persistence import load_featurizer
from leafclick.schema import HOUR, Array, NotEnoughData, Refresh, microseconds
from leafclick.studies.findings import Findings, Variant
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.recommendations import Choice
from leafclick.studies.study import Study
from leafclick.training.replays import featurizers_at, keyed_rows, served

SERIES = "best"
UNTRAINED = "A model that was trained for no updates cannot show what updates would gain."
CONTINUOUS = {
    "label": "0s (an update after every row, in the live loop)",
    "needs": "the live loop (leafclick stream), since leafclick update cannot run that often",
}


class RefreshStudy(Study, frozen=True):
    refreshes: tuple[Refresh, ...] = Field(min_length=1)

    within_row_budget: ClassVar[bool] = False  # history needs every row

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        data, current = inputs.data, inputs.params.serving.refresh
        if data.schema.timezone is None:
            raise NotEnoughData("The log has no timestamps, so a refresh has no length in time.")
        if all(feature.group == "contextual" for feature in data.features):
            raise NotEnoughData("The model has no historical features for an update to change.")
        refreshes = sorted({*self.refreshes, current}, key=_period)
        validation, test = (_replays(inputs, part, refreshes) for part in ("validation", "test"))
        for refresh in refreshes:
            metrics: dict[str, Draws | float] = {
                "validation_log_loss": data.validation.log_loss(logit(validation[refresh])),
                "ne": inputs.bootstrap.ne(test[refresh]),
                "calibration": inputs.bootstrap.calibration(test[refresh]),
            }
            findings.add(SERIES, refresh, metrics)
        findings.relate_to(SERIES, refreshes[0])
        findings.choices.append(_choice(inputs, findings, refreshes))
        findings.notes.append(
            f"The model was trained for a refresh of {current}, and may do better at another if it "
            "is trained for that one: set serving.refresh and run again. The cost of never "
            "updating is that over the test rows alone."
        )

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": "serving.refresh"}

    def answer(self, findings: Findings) -> str:
        refreshes = findings.variants(SERIES)
        cost = interval(findings.get(SERIES, refreshes[-1], "relative_ne") - 1)
        first, last = (_in_words(str(refreshes[k])) for k in (0, -1))
        return f"Against {first}, {last} costs {cost.text()} of NE."


def _replays(inputs: StudyInputs, part: str, refreshes: list[str]) -> dict[str, Array]:
    data, featurizer = inputs.data, load_featurizer(inputs.featurizer)
    rows, model = data.test, inputs.measured[SERIES]
    if part == "validation":
        rows, model, start = (
            data.validation,
            inputs.tuned[SERIES].predictor,
            data.split.validation_start,
        )
        [featurizer] = featurizers_at(featurizer, inputs.log, [start])
        featurizer = featurizer.advanced_to(int(data.times[start]))
    keyed = list(keyed_rows(featurizer, inputs.log, rows.positions))
    return {
        refresh: model.probabilities(rows.matrix)
        if refresh == inputs.params.serving.refresh
        else served(model, featurizer, keyed, refresh)
        for refresh in refreshes
    }


def _choice(inputs: StudyInputs, findings: Findings, refreshes: list[str]) -> Choice:
    """Validation rows cannot vouch for a period that is longer than they last."""
    split, current = inputs.data.split, inputs.params.serving.refresh
    span = inputs.data.times[split.test_start] - inputs.data.times[split.validation_start] + HOUR
    updates: dict[Variant, float] = {r: 1 / max(_period(r), 1) for r in refreshes}
    options = findings.options(SERIES, {r: updates[r] for r in refreshes if _period(r) <= span})
    return Choice(
        setting="serving.refresh",
        subject="Refresh",
        work="updates",
        current=current,
        current_work=updates[current],
        options=tuple(o.model_copy(update=CONTINUOUS) if o.value == "0s" else o for o in options),
        compared="the periods that could be judged",
        doubt=UNTRAINED if current == "never" else "",
    )


def _period(refresh: str) -> float:
    return float("inf") if refresh == "never" else microseconds(refresh)


def _in_words(refresh: str) -> str:
    special = {"never": "never updating", "0s": "updating after every label"}
    return special.get(refresh, f"updating every {refresh}")
