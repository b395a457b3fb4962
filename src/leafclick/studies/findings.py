"""What a study measured. Every study fills the same table, so nothing downstream knows which."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from leafclick.evaluation.bootstrap import Draws, Interval, interval
from leafclick.schema import NotEnoughData

Variant = str | int | float | bool | None
COLUMNS = ["series", "variant", "metric", "step", "value", "low", "high", "note"]


class Cell(NamedTuple):
    series: str
    variant: Variant
    metric: str
    step: int | None = None  # set for the points of a curve


@dataclass
class Findings:
    cells: dict[Cell, Draws] = field(default_factory=dict)
    # Effects that claims name, each with a sentence on how it was measured.
    effects: dict[str, tuple[Draws, str]] = field(default_factory=dict)
    # Why a variant, an effect or (under None) the whole study could not be measured.
    gaps: dict[tuple[str, Variant] | str | None, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        series: str,
        variant: Variant,
        metrics: Mapping[str, Draws | float],
        step: int | None = None,
    ) -> None:
        """Record measurements. A plain number is exact, or has no interval worth giving."""
        for metric, draws in metrics.items():
            self.cells[Cell(series, variant, metric, step)] = np.atleast_1d(draws)

    def get(self, series: str, variant: Variant, metric: str = "ne") -> Draws:
        if (cell := Cell(series, variant, metric)) in self.cells:
            return self.cells[cell]
        reason = self.gaps.get((series, variant)) or self.gaps.get(None)
        raise NotEnoughData(reason or f"The study has no {metric} for {series}, {variant}.")

    def relate_to(self, series: str, variant: Variant) -> None:
        """Add `relative_ne`: each NE over that of one variant, as the paper's tables give it."""
        reference = self.cells.get(Cell(series, variant, "ne"))
        for cell, ne in list(self.cells.items()):
            if cell.metric == "ne" and reference is not None:
                self.cells[cell._replace(metric="relative_ne")] = ne / reference

    @contextmanager
    def unless_lacking(self, what: tuple[str, Variant] | str | None) -> Iterator[None]:
        """Note why the data cannot support `what`, and carry on."""
        try:
            yield
        except NotEnoughData as lack:
            self.gaps[what] = str(lack)

    def table(self) -> pd.DataFrame:
        rows: list[tuple[object, ...]] = [
            (*cell, *(interval(draws) if len(draws) > 1 else Interval(*draws[[0, 0, 0]])), None)
            for cell, draws in self.cells.items()
        ]
        for what, reason in self.gaps.items():
            series, variant = what if isinstance(what, tuple) else (what, None)
            rows.append((series, variant, "not_applicable", None, None, None, None, reason))
        table = pd.DataFrame(rows, columns=COLUMNS, dtype=object)
        table["variant"] = ["" if variant is None else str(variant) for variant in table["variant"]]
        table["step"] = ["" if step is None else str(step) for step in table["step"]]
        return table.astype(dict.fromkeys(["value", "low", "high"], float))
