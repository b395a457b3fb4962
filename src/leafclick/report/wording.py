"""Numbers and names as the report writes them."""

from collections.abc import Mapping, Sequence
from typing import Any

CODE = "\x02", "\x03"  # set around a name; each template turns them into its own markup


def code(name: object) -> str:
    return f"{CODE[0]}{name}{CODE[1]}"


def percent(share: float) -> str:
    return f"{share:.2%}" if abs(share) < 0.1 else f"{share:.1%}"


def words(verdict: str) -> str:
    return verdict.replace("_", " ")


def amount(value: float, unit: str = "share") -> str:
    """A share as a percentage, a factor as "10 times", or a number in the given format."""
    if unit == "factor":
        return f"{float(f'{value:.2g}'):,.15g} times"
    return percent(value) if unit == "share" else format(value, unit)


def with_interval(values: Sequence[float], unit: str = "share") -> str:
    """An estimate and its bounds.

    >>> with_interval([0.01, -0.002, 0.25])
    '1.00% (-0.20% to 25.0%)'
    """
    estimate, low, high = (amount(value, unit) for value in values)
    low, high = low.removesuffix(" times"), high.removesuffix(" times")
    return f"{estimate} ({low} to {high})" if values[1] < values[2] else estimate


def bounds(values: Mapping[str, Any], key: str = "") -> tuple[float, float, float]:
    """`key`, `key_low` and `key_high`; with no key, `estimate`, `low` and `high`."""
    if not key:
        return values["estimate"], values["low"], values["high"]
    return values[key], values[f"{key}_low"], values[f"{key}_high"]


def better_or_worse(gain: Sequence[float], other: str) -> str:
    """A gain in NE with its direction in words, so that no sign is left to interpret.

    >>> better_or_worse([-0.01, -0.03, 0.02], "trees")
    '1.00% worse than trees (-2.00% to 3.00%, so this could be chance)'
    """
    side, sign = ("better", 1) if gain[0] >= 0 else ("worse", -1)
    low, high = sorted((sign * gain[1], sign * gain[2]))
    if gain[0] == low == high == 0:
        return f"the same as {other}"
    doubt = "" if low > 0 else ", so this could be chance"
    size = percent(abs(gain[0]))
    return f"{size} {side} than {other} ({percent(low)} to {percent(high)}{doubt})"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"
