"""How much of the split gain the top features hold, and NE with only those (section 5.2)."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from leafclick.evaluation.intervals import interval
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.measures import measures
from leafclick.schema import Array, NotEnoughData
from leafclick.studies.findings import Cell, Effect, Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.studies.trial import Trial
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit

TOP = 10
SERIES = "hybrid"


class ImportanceStudy(Study, frozen=True):
    top: tuple[PositiveInt, ...]
    refits: int = Field(ge=2)

    effects: ClassVar[tuple[str, ...]] = ("top_share",)

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        ranking, shares = ranked_features(inputs.tuned["trees"])
        counts = [len(ranking), *sorted((k for k in self.top if k < len(ranking)), reverse=True)]
        everything = np.arange(len(inputs.data.features))
        subsets = [tuple(np.isin(everything, ranking[:k])) for k in counts[1:]]
        trials = [Trial(inputs.training(), used=used) for used in (None, *subsets)]
        results = inputs.run([inputs.job(trial) for trial in trials], "top features")
        for k, result in zip(counts[::-1], results[::-1], strict=True):
            findings.add(SERIES, k, result[SERIES].measure(inputs.bootstrap))
        findings.relate_to(SERIES, min((k for k in counts if k >= TOP), default=counts[0]))
        names = [inputs.data.features[j].name for j in ranking]
        for k, (name, share) in enumerate(zip(names, shares.cumsum(), strict=True), 1):
            findings.add("forest", "all features", {"cumulative_gain": share}, step=k)
            findings.labels[Cell("forest", "all features", "cumulative_gain", k)] = name
        words = measures(inputs.data.features, inputs.data.schema, inputs.data.background_ctr)
        leaders = (
            f"{words[j].name} ({share:.0%})"
            for j, share in zip(ranking[:TOP], shares, strict=False)
        )
        findings.notes.append(f"The features with the most gain: {'; '.join(leaders)}.")
        with findings.unless_lacking("top_share"):
            self._concentration(inputs, findings, len(ranking))

    def describe(self, series: str) -> dict[str, str]:
        return {"setting": "features"} if series == SERIES else {}

    def answer(self, findings: Findings) -> str:
        counts = findings.variants(SERIES)
        few = TOP if TOP in counts else counts[0]
        top, whole = (findings.get(SERIES, k, "relative_ne") for k in (few, counts[-1]))
        cost = interval(top / whole - 1)
        return f"Keeping the top {few} of {counts[-1]} features costs {cost.text()} of NE."

    def _concentration(self, inputs: StudyInputs, findings: Findings, features: int) -> None:
        """A forest on a random half of the rows strays from the whole one by about its error."""
        if features <= 2 * TOP:
            raise NotEnoughData(f"The top {TOP} of {features} features hold half by arithmetic.")
        half, seed = inputs.training().sampling.uniform_rate / 2, inputs.params.seed
        changes = [{"sampling.uniform_rate": half, "seed": seed + k} for k in range(self.refits)]
        shares = inputs.run(
            [partial(_top_share, Trial(inputs.training(c)), inputs.data) for c in changes], "halves"
        )
        whole = findings.cells[Cell("forest", "all features", "cumulative_gain", TOP)]
        draws = whole + inputs.bootstrap.noise(float(np.std(shares, ddof=1)), self.refits - 1)
        how = f"The top {TOP} of {features} features; the paper had about 400."
        findings.effects["top_share"] = Effect(
            draws.clip(0, 1), f"The top {TOP} features' share of the split gain", how
        )


def ranked_features(trees: Fit[ForestLinear]) -> tuple[Array, Array]:
    """The features that the pipeline's trees could see, most gain first, and each one's share."""
    gains, hidden = trees.predictor.trees.gains(), trees.choices.of_forest.hidden
    if not gains.any():
        raise NotEnoughData("The trees found no split worth making.")
    visible = np.array([not (f.width and f.name in hidden) for f in trees.predictor.features])
    ranking = np.argsort(-gains, kind="stable")
    ranking = ranking[visible[ranking]]
    return ranking, gains[ranking] / gains.sum()


def _top_share(trial: Trial, data: TrainingData) -> float:
    forest = trial.trees.fit(*trial.rows(data)).predictor.trees
    gains = np.sort(forest.gains())
    if not gains.any():
        raise NotEnoughData("On half of the rows, the trees found no split worth making.")
    return float(gains[-TOP:].sum() / gains.sum())
