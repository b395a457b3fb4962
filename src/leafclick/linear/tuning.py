"""Choosing penalties: a walk along a ladder of C values, each fit starting from the last."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat

from leafclick.linear.batch import ROUGH, Solution, Solver
from leafclick.schema import Array, Frozen

FIRST_C = 1e-4  # with no better guess, begin low: strong penalties are the quickest to fit
ROUNDS = 2  # of moving each group in turn
WORTHWHILE = 1e-5  # the share of validation loss that a step must save to be worth another


class LinearConfig(Frozen, frozen=True):
    c: Annotated[
        tuple[PositiveFloat, ...],
        Field(min_length=1),
        BeforeValidator(lambda c: [c] if isinstance(c, int | float) else c),
        AfterValidator(lambda values: tuple(sorted(set(values)))),
    ]


class Search:
    """Holds the best fit so far, with the rung of the ladder that each group of weights is on."""

    def __init__(
        self,
        solver: Solver,
        sizes: dict[str, int],
        prior: Array,
        judge: Callable[[Array, float], float],
        penalties: LinearConfig,
        start: dict[str, float] | None,
    ) -> None:
        self.solver, self.sizes, self.prior, self.judge = solver, sizes, prior, judge
        self.ladder = np.array(penalties.c)
        first = start or dict.fromkeys(sizes, FIRST_C)
        self.rungs = {g: int(np.abs(np.log(self.ladder / first[g])).argmin()) for g in sizes}
        self.solution = self._solve(self.rungs, None, ROUGH)
        self.loss = judge(self.solution.weights, self.solution.intercept)
        self.tried = {tuple(self.rungs.values())}

    @property
    def c(self) -> dict[str, float]:
        return {group: float(self.ladder[rung]) for group, rung in self.rungs.items()}

    def walk(self, groups: list[str]) -> None:
        """Move these groups up the ladder together while that helps; failing that, down."""
        for step in (1, -1):
            while self._try({**self.rungs, **{g: self.rungs[g] + step for g in groups}}):
                pass

    def walk_each(self, groups: list[str]) -> None:
        for _ in range(ROUNDS):
            before = self.loss
            for group in groups:
                self.walk([group])
            if before - self.loss < 20 * WORTHWHILE * before:
                break

    def finish(self, tolerance: float) -> Solution:
        if tolerance >= ROUGH:
            return self.solution
        return self._solve(self.rungs, None, tolerance)

    def _try(self, rungs: dict[str, int]) -> bool:
        place = tuple(rungs.values())
        if place in self.tried or min(place) < 0 or max(place) >= len(self.ladder):
            return False
        self.tried.add(place)
        solution = self._solve(rungs, self.solution, ROUGH)
        loss = self.judge(solution.weights, solution.intercept)
        if loss > self.loss * (1 - WORTHWHILE):
            return False
        self.rungs, self.solution, self.loss = rungs, solution, loss
        return True

    def _solve(self, rungs: dict[str, int], start: Solution | None, tolerance: float) -> Solution:
        c = np.repeat(self.ladder[list(rungs.values())], list(self.sizes.values()))
        return self.solver.solve(c, self.prior, start, tolerance)
