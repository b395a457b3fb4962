"""numba's compiler, for installations that may have nowhere to cache its output."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`. If the package and the home folder are read-only, each process compiles.

    A kernel that allocates nothing may pass `_nrt=False`, which spares it the atomic reference
    counting of every array and slice that it touches.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(**options)(function)
        except RuntimeError:  # numba found no folder that it can write to
            uncached: dict[str, Any] = options | {"cache": False}
            return numba.njit(**uncached)(function)

    return decorate
