"""Everything that the report is written from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from leafclick.report.wording import bounds
from leafclick.studies.recommendations import Recommendation


@dataclass(frozen=True)
class Results:
    dataset: str
    summary: dict[str, Any]  # data.json
    split: dict[str, Any]
    metrics: dict[str, Any]
    setup: dict[str, Any]  # what the evaluate stage measured, and on which days
    segments: pd.DataFrame
    reliability: dict[str, pd.DataFrame]
    rules: list[dict[str, Any]]
    studies: list[dict[str, Any]]
    tolerance: float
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

    def gain_over(self, model: str, pooled: bool = False) -> tuple[float, float, float]:
        """That of `best`: on the last test period or, if `pooled`, on all that there are."""
        metrics = self.metrics.get("pooled", self.metrics) if pooled else self.metrics
        return bounds(metrics["differences"][f"best_vs_{model}"], "gain")
