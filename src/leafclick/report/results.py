"""Everything that the report is written from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from leafclick.report.wording import Bounds, bounds
from leafclick.studies.recommendations import Recommendation


@dataclass(frozen=True)
class Results:
    dataset: str
    declared: dict[str, Any]  # the dataset file
    summary: dict[str, Any]  # data.json
    split: dict[str, Any]
    metrics: dict[str, Any]
    setup: dict[str, Any]  # what the evaluate stage measured, and on which days
    segments: pd.DataFrame
    reliability: dict[str, pd.DataFrame]
    columns: dict[str, Any]  # the log's, ranked by their influence on the score
    rules: list[dict[str, Any]]
    studies: list[dict[str, Any]]
    not_run: dict[str, str]  # the question of each study that was left out, by name
    tolerance: float
    max_calibration_error: float  # as a share of the clicks
    recommendations: dict[str, list[Recommendation]]  # by study

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        """Those on the log, in the paper's order, each with the name of its `study`."""
        verdicts = [v | {"study": s["name"]} for s in self.studies for v in s["verdicts"]]
        return sorted(verdicts, key=lambda verdict: verdict["section"] or "~")

    @property
    def source(self) -> str:
        plainly = not self.summary["simulated"] or "simulated" in self.dataset
        return self.dataset if plainly else f"{self.dataset} (simulated)"

    @property
    def overall(self) -> dict[str, Any]:
        """The metrics of all the test periods together. Contenders have only the last."""
        return self.metrics.get("pooled", self.metrics)

    def gain_over(self, model: str, pooled: bool = False) -> Bounds:
        """That of `best`: on the last test period or, if `pooled`, on all that there are."""
        metrics = self.overall if pooled else self.metrics
        return bounds(metrics["differences"][f"best_vs_{model}"], "gain")
