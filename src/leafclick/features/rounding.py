"""Rounding a running value so that it packs well, and still moves with every row.

Kernels in other files inline this one, so clear numba's cache after changing it.
"""

import numpy as np

from leafclick.jit import njit

STEP_BITS = 6
EXPONENT = np.int64(0x7FF0_0000_0000_0000)  # those bits of a float
# A float this many times a step has no room for more than the step's first STEP_BITS.
COARSE = 1.5 * 2.0 ** (52 - STEP_BITS + 1)


@njit(cache=True, nogil=True, inline="always")
def rounded(new: float, old: float) -> float:
    """`new`, to within 1/64 of its step from `old`.

    A key that was seen once or twice thus has one of few values, which keys share when packed. A
    key on millions of rows takes small steps, and so keeps many digits. Rounding to a fixed number
    of digits would stop it from moving.

    >>> rounded(0.123456, 0.0), rounded(1000.123456, 1000.0)
    (0.123046875, 1000.123046875)
    """
    power_of_two = np.int64(np.float64(new - old).view(np.int64) & EXPONENT).view(np.float64)
    coarse = COARSE * power_of_two
    return (new + coarse) - coarse
