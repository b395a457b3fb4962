"""Choosing penalties: coordinate search on a grid of C values, with warm starts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat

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
    clip_outliers: bool = False
    screening_margin: NonNegativeFloat | None = None


class PenaltySearch:
    """Holds the best fit so far, and the place on the grid of each group of weights."""

    def __init__(
        self,
        solver: Solver,
        sizes: dict[str, int],
        prior: Array,
        config: LinearConfig,
        start: Mapping[str, float] | None,
    ) -> None:
        self.solver, self.sizes, self.prior, self.grid = solver, sizes, prior, np.array(config.c)
        first = {group: (start or {}).get(group, FIRST_C) for group in sizes}
        self.places = {g: int(np.abs(np.log(self.grid / c)).argmin()) for g, c in first.items()}
        self.solution: Solution | None = None
        self.loss, self.tried = np.inf, set[tuple[int, ...]]()

    @property
    def c(self) -> dict[str, float]:
        return {group: float(self.grid[place]) for group, place in self.places.items()}

    def tune(
        self, loss: Callable[[Solution], float], together: bool, separately: Sequence[str]
    ) -> None:
        """Lower the validation `loss`: by moving all groups together, then some one at a time."""
        self._try(self.places, loss)
        if together:
            self._move(list(self.sizes), loss)
        for _ in range(ROUNDS):
            before = self.loss
            for group in self.sizes:
                if group in separately:
                    self._move([group], loss)
            if before - self.loss < 20 * WORTHWHILE * before:
                break

    def finish(self, tolerance: float, solver: Solver | None = None) -> Solution:
        """The fit at the chosen penalties. `solver` has every row, if the search had a sample."""
        if solver:
            return solver.solve(self._c(self.places), self.prior, self.solution, tolerance)
        if self.solution and tolerance >= ROUGH:
            return self.solution
        return self.solver.solve(self._c(self.places), self.prior, None, tolerance)

    def _move(self, groups: list[str], loss: Callable[[Solution], float]) -> None:
        """Raise the C of these groups while that helps; failing that, lower it."""
        for step in (1, -1):
            while self._try(self.places | {g: self.places[g] + step for g in groups}, loss):
                pass

    def _try(self, places: dict[str, int], loss: Callable[[Solution], float]) -> bool:
        point = tuple(places.values())
        if point in self.tried or min(point) < 0 or max(point) >= len(self.grid):
            return False
        self.tried.add(point)
        solution = self.solver.solve(self._c(places), self.prior, self.solution, ROUGH)
        if (found := loss(solution)) > self.loss * (1 - WORTHWHILE):
            return False
        self.places, self.solution, self.loss = places, solution, found
        return True

    def _c(self, places: dict[str, int]) -> Array:
        return np.repeat(self.grid[list(places.values())], list(self.sizes.values()))
