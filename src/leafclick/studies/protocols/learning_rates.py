"""The five learning-rate schemes, and BOPR, on the pipeline's leaves (He et al., section 3.3).

Each learner starts from zero and passes once over the log, scoring every row before it learns
from it. Its settings are chosen by its loss on the validation rows.
"""

from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from leafclick.evaluation.metrics import log_losses
from leafclick.linear.online import BOPR, SGD, Learner, Schedule
from leafclick.storage import chunks
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.studies.trial import Outcome
from leafclick.training.data import TrainingData
from leafclick.training.rows import Rows
from leafclick.trees.encoder import Encoder
from leafclick.trees.forest import TreeEnsemble

TUNED, PAPER = "tuned on validation", "the paper's settings"


class LearningRatesStudy(Study, frozen=True):
    alphas: dict[Schedule, tuple[PositiveFloat, ...]]
    betas: tuple[PositiveFloat, ...] = Field(min_length=1)
    prior_variances: tuple[PositiveFloat, ...] = Field(min_length=1)
    paper_alphas: dict[Schedule, PositiveFloat]

    def run(self, inputs: StudyInputs, findings: Findings) -> None:
        grids: dict[tuple[str, str], list[dict[str, Any]]]
        grids = {(TUNED, name): self._grid(name) for name in self.alphas}
        grids[TUNED, "bopr"] = [{"beta": 1.0, "prior_variance": v} for v in self.prior_variances]
        grids |= {(PAPER, name): [{"alpha": alpha}] for name, alpha in self.paper_alphas.items()}
        forest = inputs.tuned["trees"].predictor.trees
        jobs = [
            partial(_best_of, name, grid, forest, inputs.data) for (_, name), grid in grids.items()
        ]
        for (series, name), outcome in zip(grids, inputs.run(jobs, "learners"), strict=True):
            findings.add(series, name, outcome.measure(inputs.bootstrap))
        findings.relate_to(TUNED, "per_weight")

    def answer(self, findings: Findings) -> str:
        chosen = findings.lowest(TUNED, "validation_log_loss")
        ne = {name: findings.get(TUNED, name).estimate for name in findings.variants(TUNED)}
        bopr = f" BOPR's is {ne['bopr']:.4f}." if chosen != "bopr" else ""
        return (
            f"The validation rows prefer the scheme “{chosen}”. "
            f"Its NE on the test rows is {ne[chosen]:.4f}.{bopr}"
        )

    def _grid(self, schedule: Schedule) -> list[dict[str, float]]:
        betas = [{"beta": beta} for beta in self.betas] if schedule == "per_coordinate" else [{}]
        return [{"alpha": alpha, **beta} for alpha in self.alphas[schedule] for beta in betas]


def _best_of(
    name: Any, grid: list[dict[str, Any]], forest: TreeEnsemble, data: TrainingData
) -> Outcome:
    make: Any = BOPR if name == "bopr" else partial(SGD, schedule=name)
    learners: list[Learner] = [make(forest.widths, **settings) for settings in grid]
    learn = partial(_pass, Encoder(forest))
    learn(learners, data.train)
    held_out = data.validation
    losses = [
        float(np.average(log_losses(held_out.labels, p), weights=held_out.weights))
        for p in learn(learners, held_out)
    ]
    best = int(np.argmin(losses))
    [p] = learn([learners[best]], data.test)
    return Outcome(p, 1.0, {"validation_log_loss": losses[best], **grid[best]})


def _pass(encoder: Encoder, learners: list[Learner], rows: Rows) -> np.ndarray:
    """Each learner's progressive predictions. Leaves are found once and shared by all."""
    matrix, labels = rows.matrix, rows.labels
    p = np.empty((len(learners), len(labels)))
    for part in chunks(len(labels), 4000):
        codes = encoder.encode(matrix[part])
        weights = None if rows.weights is None else rows.weights[part]
        p[:, part] = [learner.learn(codes, labels[part], weights=weights) for learner in learners]
    return p
