"""Numbers and names as the report writes them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from leafclick.studies.magnitudes import roughly

CODE = "\x02", "\x03"  # set around a name; each template turns them into its own markup
IN_CODE = re.compile(f"{CODE[0]}(.*?){CODE[1]}", re.DOTALL)
Bounds = tuple[float, float, float]  # an estimate, and the two ends of its interval


def code(name: object) -> str:
    return f"{CODE[0]}{name}{CODE[1]}"


def percent(share: float) -> str:
    return f"{share:.2%}" if abs(share) < 0.1 else f"{share:.1%}"


def words(verdict: str) -> str:
    return verdict.replace("_", " ")


def amount(value: float, unit: str = "share") -> str:
    """A share as a percentage, a factor as "10 times", or a number in the given format."""
    if unit == "factor":
        return f"{roughly(value)} times"
    return percent(value) if unit == "share" else format(value, unit)


def has_interval(values: Sequence[float | None]) -> bool:
    """A measurement from too few clicks has none: its ends are then missing, or NaN."""
    _, low, high = values
    return low is not None and high is not None and low < high


def clearly_above(values: Sequence[float], level: float = 0) -> bool:
    return has_interval(values) and values[1] > level


def clearly_below(values: Sequence[float], level: float = 0) -> bool:
    return has_interval(values) and values[2] < level


def with_interval(values: Sequence[float], unit: str = "share") -> str:
    """An estimate and its bounds.

    >>> with_interval([0.01, -0.002, 0.25])
    '1.00% (-0.20% to 25.0%)'
    """
    if not has_interval(values):
        return amount(values[0], unit)
    estimate, low, high = (amount(value, unit) for value in values)
    low, high = low.removesuffix(" times"), high.removesuffix(" times")
    if unit == "factor" and low == high:  # narrower than its rounding
        return f"about {estimate}"
    return f"{estimate} ({low} to {high})"


def bounds(values: Mapping[str, Any], key: str = "") -> Bounds:
    """`key`, `key_low` and `key_high`; with no key, `estimate`, `low` and `high`.

    Where there is no interval, all three are the estimate.
    """
    names = (key, f"{key}_low", f"{key}_high") if key else ("estimate", "low", "high")
    estimate, low, high = (values[name] for name in names)
    return (estimate, low, high) if has_interval((estimate, low, high)) else (estimate,) * 3


def better_or_worse(gain: Sequence[float], other: str) -> str:
    """A gain in NE with its direction in words, so that no sign is left to interpret.

    >>> better_or_worse([-0.01, -0.03, 0.02], "trees")
    '1.00% worse than trees (-2.00% to 3.00%, so this could be chance)'
    """
    side, sign = ("better", 1) if gain[0] >= 0 else ("worse", -1)
    if gain[0] == 0 and not has_interval(gain):
        return f"the same as {other}"
    size = percent(abs(gain[0]))
    if not has_interval(gain):
        return f"{size} {side} than {other}, from too few clicks to rule out chance"
    low, high = sorted((sign * gain[1], sign * gain[2]))
    if size == percent(0) and low <= 0:
        return f"level with {other} (from {percent(-gain[1])} worse to {percent(gain[2])} better)"
    doubt = "" if low > 0 else ", so this could be chance"
    return f"{size} {side} than {other} ({percent(low)} to {percent(high)}{doubt})"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"
