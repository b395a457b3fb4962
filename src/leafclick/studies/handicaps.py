"""Trees that lack rows, are old or are too few, and the hybrid on their leaves.

The trees are tuned as the pipeline's are, and the layer always learns from every training row.
That alone would give it a better level: the overall click rate. So every forest that it is compared
with has its level set on those rows too, and what remains is the work of the leaves.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy.special import expit

from leafclick.model.forest_linear import ForestLinear
from leafclick.model.inputs import leaf_block
from leafclick.schema import Array, Refresh
from leafclick.studies.corrections import Scores, Updates, best_of, recalibrated
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees

# Factors to try on the trees' log-odds. The first leaves them as they are.
RESCALINGS = (1, 0, 0.3, 0.5, 0.7, 0.8, 0.9, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3, 4, 6)
HIGHER_RATES = (2, 4, 8)  # times the tuned learning rate, to try for a forest of few trees


@dataclass(frozen=True)
class Handicap:
    """What some trees lack beside the tuned ones. By default, nothing."""

    share: float = 1.0  # of the training rows, drawn at random
    window: slice | None = None  # the only training rows that they see
    max_trees: int | None = None

    def forests(
        self, config: TrainingConfig, tuned: Fit[ForestLinear], data: TrainingData
    ) -> list[ForestLinear]:
        """The handicapped trees, then any others that the same handicap allows."""
        if self.max_trees and self.max_trees < tuned.choices.of_forest.trees:
            return _few_trees(self.max_trees, config, tuned, data)
        if self.share == 1 and self.window is None:
            return [tuned.predictor]
        share = config.sampling.uniform_rate * self.share
        sampling = config.sampling.model_copy(update={"uniform_rate": share})
        rows = data.rows[self.window or data.split.train].sampled(sampling, config.seed)
        return [Trees(config.trees, config.seed).fit(rows, data.validation).predictor]


def tune_trees(config: TrainingConfig, data: TrainingData) -> Fit[ForestLinear]:
    return Trees(config.trees, config.seed).fit(_training_rows(config, data), data.validation)


def _training_rows(config: TrainingConfig, data: TrainingData) -> Rows:
    return data.train.sampled(config.sampling, config.seed)


def _few_trees(
    count: int, config: TrainingConfig, tuned: Fit[ForestLinear], data: TrainingData
) -> list[ForestLinear]:
    """The first of the tuned trees; and as many again, grown at a rate that suits so few."""
    forest, settings = tuned.predictor.trees.first(count), tuned.choices.of_forest.settings
    first = replace(tuned.predictor, forest=forest, weights={"leaves": forest.values})
    lowest, *others = ({"learning_rate": k * settings.learning_rate} for k in HIGHER_RATES)
    faster = settings.model_copy(update={"max_trees": count, "tuning": tuple(others), **lowest})
    regrown = Trees(faster, config.seed).fit(_training_rows(config, data), data.validation)
    return [first, regrown.predictor]


class Online(NamedTuple):
    refresh: Refresh
    alphas: tuple[float, ...]  # the learning rates to try


class Contest(NamedTuple):
    """The hybrid and its rivals, as probabilities for the test rows."""

    hybrid: Array
    as_grown: Array  # its own trees
    levelled: Array  # those, with their level corrected
    retuned: Array  # those, also rescaled or regrown at a higher rate, if that validates better


def contests(
    handicap: Handicap,
    config: TrainingConfig,
    tuned: Fit[ForestLinear],
    data: TrainingData,
    online: Online | None,
) -> tuple[Contest, Contest | None]:
    """With every model frozen; and, if `online`, with the layer and the rivals' levels learning."""
    own, *others = handicap.forests(config, tuned, data)
    layer = Linear(config.linear, own.trees).fit(_training_rows(config, data), data.validation)
    hybrid, as_grown = Scores.of(layer.predictor, data), expit(Scores.of(own, data).test)
    rescaled = [s for forest in (own, *others) for s in recalibrated(forest, data, RESCALINGS)]
    levelled, retuned = rescaled[0], best_of(rescaled, data)
    frozen = Contest(expit(hybrid.test), as_grown, expit(levelled.test), expit(retuned.test))
    if online is None:
        return frozen, None
    updates, alphas = Updates.of(data, online.refresh), online.alphas
    return frozen, Contest(
        hybrid=updates.learning(hybrid, alphas, leaf_block(own.trees, updates.rows.matrix)),
        as_grown=as_grown,
        levelled=updates.learning(levelled, alphas, leaves=None),
        retuned=updates.learning(retuned, alphas, leaves=None),
    )
