"""What a study measured. Every study fills the same table, so nothing downstream knows which."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from leafclick.evaluation.folds import pool
from leafclick.evaluation.intervals import Draws, gain, interval
from leafclick.schema import NotEnoughData
from leafclick.studies.recommendations import Choice, Option

Variant = str | int | float | bool | None
SIGNED = ("cost", "gain")  # how the names of metrics that can be negative start
COLUMNS = ["series", "variant", "metric", "step", "value", "low", "high", "note"]


class Cell(NamedTuple):
    series: str
    variant: Variant
    metric: str
    step: int | None = None  # set for the points of a curve


class Effect(NamedTuple):
    """Something that a claim is about."""

    draws: Draws  # of its decimal logarithm, if it is a factor: one whose name ends in `_ratio`
    measures: str  # what it is, as a heading for the number
    note: str = ""


@dataclass
class Findings:
    cells: dict[Cell, Draws] = field(default_factory=dict)
    effects: dict[str, Effect] = field(default_factory=dict)
    # Why a variant, an effect or (under None) the whole study could not be measured.
    gaps: dict[tuple[str, Variant] | str | None, str] = field(default_factory=dict)
    labels: dict[Cell, str] = field(default_factory=dict)  # for the table's `note` column
    notes: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    subset: str = ""  # the rows that were measured, if not just the test rows
    too_thin: str = ""  # why the test rows support no verdict, if they do not
    impressions: float = 1.0  # of the test rows

    def add(
        self,
        series: str,
        variant: Variant,
        metrics: Mapping[str, Draws | float],
        step: int | None = None,
    ) -> None:
        """Record measurements. A plain number is exact, or has no interval worth giving."""
        for metric, draws in metrics.items():
            cell = Cell(series, variant, metric, step)
            self.cells[cell] = draws if isinstance(draws, Draws) else Draws.exact(draws)

    def get(self, series: str, variant: Variant, metric: str = "ne") -> Draws:
        if (cell := Cell(series, variant, metric)) in self.cells:
            return self.cells[cell]
        reason = self.gaps.get((series, variant)) or self.gaps.get(None)
        raise NotEnoughData(reason or f"The study has no {metric} for {series}, {variant}.")

    def variants(self, series: str) -> list[Variant]:
        found = [c.variant for c in self.cells if (c.series, c.metric) == (series, "ne")]
        if not found:
            raise NotEnoughData(f"The study has no NE for {series}.")
        return found

    def lowest(self, series: str, metric: str = "ne") -> Variant:
        return min(self.variants(series), key=lambda v: self.get(series, v, metric).estimate)

    def relate_to(self, series: str, variant: Variant) -> None:
        """Add `relative_ne`: each NE over that of one variant, as the paper's tables give it."""
        reference = self.cells.get(Cell(series, variant, "ne"))
        for cell, ne in list(self.cells.items()):
            if cell.metric == "ne" and reference is not None:
                self.cells[cell._replace(metric="relative_ne")] = ne / reference

    def options(
        self, series: str, work: Mapping[Variant, float], form: str = "{}"
    ) -> tuple[Option, ...]:
        """The variants that were measured, each against the best on validation rows."""
        cells = {variant: Cell(series, variant, "validation_log_loss") for variant in work}
        losses = {v: self.cells[c].estimate for v, c in cells.items() if c in self.cells}
        best = min(losses, key=losses.__getitem__, default=None)
        return tuple(
            Option(
                value=form.format(variant),
                work=work[variant],
                validation_cost=loss / losses[best] - 1,
                cost=interval(0 - gain(self.get(series, variant), self.get(series, best))),
            )
            for variant, loss in losses.items()
        )

    def pooled_with(self, earlier: Sequence["Findings"]) -> "Findings":
        """Each cell and effect pooled over the folds that have it; all else is this fold's.

        So is the validation loss, since it is what chooses for this fold.
        """

        def pooled(found: Sequence[tuple[Draws, Findings]]) -> Draws:
            return pool([draws for draws, _ in found], [fold.impressions for _, fold in found])

        folds = [*(fold for fold in earlier if not fold.too_thin), self]
        cells = {c: pooled([(f.cells[c], f) for f in folds if c in f.cells]) for c in self.cells}
        cells |= {c: draws for c, draws in self.cells.items() if c.metric == "validation_log_loss"}
        effects = {
            n: e._replace(draws=pooled([(f.effects[n].draws, f) for f in folds if n in f.effects]))
            for n, e in self.effects.items()
        }
        if len(folds) == 1 or not cells:
            return self
        note = "Figures and verdicts pool the test periods. Notes and advice are of the last one."
        notes, subset = [*self.notes, note], f"{len(folds)} folds, pooled"
        return replace(self, cells=cells, effects=effects, notes=notes, subset=subset)

    @contextmanager
    def unless_lacking(self, what: tuple[str, Variant] | str | None) -> Iterator[None]:
        """Note why the data cannot support `what`, and carry on."""
        try:
            yield
        except NotEnoughData as lack:
            self.gaps[what] = str(lack)

    def table(self) -> pd.DataFrame:
        rows: list[tuple[object, ...]] = [
            (
                *cell,
                *interval(draws).clipped(-np.inf if cell.metric.startswith(SIGNED) else 0),
                self.labels.get(cell),
            )
            for cell, draws in self.cells.items()
        ]
        for what, reason in self.gaps.items():
            series, variant = what if isinstance(what, tuple) else (what, None)
            rows.append((series, variant, "not_applicable", None, None, None, None, reason))
        table = pd.DataFrame(rows, columns=COLUMNS, dtype=object)
        table["variant"] = ["" if variant is None else str(variant) for variant in table["variant"]]
        table["step"] = ["" if step is None else str(step) for step in table["step"]]
        return table.astype(dict.fromkeys(["value", "low", "high"], float))
