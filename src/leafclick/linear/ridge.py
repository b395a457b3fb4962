"""Ridge regression on the differences within groups, for several penalties at the cost of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leafclick.schema import Array

STEPS = 40


def centred(values: Array, groups: Array, weights: Array) -> Array:
    """Less the weighted mean of each one's group. Groups are numbered from 0.

    >>> centred(np.array([1.0, 5.0, 7.0]), np.array([0, 0, 1]), np.array([3.0, 1.0, 1.0]))
    array([-1.,  3.,  0.])
    """
    return values - (np.bincount(groups, weights * values) / np.bincount(groups, weights))[groups]


def ridge_path(
    inputs: Any,
    rows: Array,
    targets: Array,
    groups: Array,
    weights: Array,
    penalties: Sequence[float],
) -> Array:
    """The (penalties, columns) coefficients, with a free intercept for each group. Observation i
    has the inputs of row `rows[i]`, so that a row which recurs is not copied.

    The conjugate gradient method searches the same subspace whatever the penalty. Lanczos'
    method finds that subspace once, and each penalty is solved within it.
    """

    def back_projected(values: Array) -> Array:
        by_row = np.bincount(rows, weights * centred(values, groups, weights), inputs.shape[0])
        return by_row.astype(np.float32) @ inputs

    gradient = back_projected(targets)
    basis, hessian = np.zeros((STEPS, len(gradient)), np.float32), np.zeros((STEPS, STEPS))
    direction, scale = gradient, np.linalg.norm(gradient)
    for step in range(STEPS):
        if not (length := np.linalg.norm(direction)) > 1e-5 * scale:
            break  # the subspace holds the exact solutions
        basis[step], known = direction / length, basis[: step + 1]
        direction = back_projected((inputs @ basis[step])[rows])
        scale, overlaps = np.linalg.norm(direction), known @ direction
        hessian[step, : step + 1] = hessian[: step + 1, step] = overlaps
        direction -= overlaps @ known
        direction -= (known @ direction) @ known  # once more, for what rounding left
    within = [np.linalg.solve(hessian + p * np.eye(STEPS), basis @ gradient) for p in penalties]
    return np.array(within, np.float32) @ basis
