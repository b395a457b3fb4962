"""Features in plain words: what each one measures, and how to write its values."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import Literal, NamedTuple

from leafclick.features.effect_parts import LOG_ODDS, VARIANCE
from leafclick.features.effects import SUM
from leafclick.features.feature import Feature
from leafclick.features.slates import RANK, compared_by
from leafclick.schema import Schema

EVENTS = {
    "last seen": "last impression",
    "first seen": "first impression",
    "last clicked": "last click",
}
TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}  # in seconds
PREDICTED = "the click rate that past clicks predict for"
# "past_clicks" says how readily an entity was clicked before, and "likeness" how much a text or a
# vector is like those that were.
Kind = Literal["number", "past_clicks", "likeness"]
Writer = Callable[[float, int], str]  # a value, to about so many significant digits


class Origin(IntEnum):
    """How far a feature is from what a reader sees in the log."""

    COLUMN = 0
    HISTORY = 1  # of one column or pair
    POOLED = 2  # the history of every column


class Measure(NamedTuple):
    name: str  # to be followed by "is above ..."
    origin: Origin
    write: Writer | None  # None if its values would mean nothing to a reader
    missing: str = "missing"
    yes_no: tuple[str, str] | None = None  # what 1 and 0 mean, if it has no other values
    kind: Kind = "number"


def measures(features: Sequence[Feature], schema: Schema, click_rate: float) -> list[Measure]:
    """An effect is written as the click rate to which it would move `click_rate`."""

    def of(feature: Feature) -> Measure:
        if compared := compared_by(feature, features):
            return _standing(feature, of(compared))
        if feature.group == "contextual":
            return _contextual(feature, schema)
        if feature.columns:
            return _historical(feature, schema, click_rate)
        return _pooled(feature, click_rate)

    return list(map(of, features))


def _contextual(feature: Feature, schema: Schema) -> Measure:
    name, column = feature.name, "".join(feature.columns[:1])
    if name in (f"{column}: text score", f"{column}: vector score"):
        suggested = f"the click rate that {column} suggests"
        return Measure(suggested, Origin.COLUMN, _times_the_usual, kind="likeness")
    if name in schema.ages:
        return Measure(f"the time since {column}", Origin.COLUMN, _hours)
    if len(feature.columns) == 2 and name in schema.sources:
        return _match(feature)
    plain = Measure(name, Origin.COLUMN, _number)
    for listed in (n.removesuffix("#count") for n in schema.roles if n.endswith("#count")):
        if name == f"{listed}#count":
            return plain._replace(name=f"the number of values in {listed}")
        if name == f"{listed}#other":
            return plain._replace(name=f"the first uncommon value in {listed}")
        if name.startswith(f"{listed}="):
            value = name.removeprefix(f"{listed}=")
            return plain._replace(yes_no=(f"{listed} has {value}", f"{listed} lacks {value}"))
    return plain


def _match(feature: Feature) -> Measure:
    value, listed = feature.columns
    plain = Measure(feature.name, Origin.COLUMN, _number)
    match feature.name.removeprefix(f"{value} in {listed}"):
        case "":
            return plain._replace(yes_no=(f"{value} is in {listed}", f"{value} is not in {listed}"))
        case ": times":
            return plain._replace(name=f"the count of {value} in {listed}", write=_whole_number)
        case ": share":
            return plain._replace(name=f"the share of {value} in {listed}", write=_percent)
        case ": recency":
            name = f"the place of {value} from the end of {listed}"
            return Measure(name, Origin.COLUMN, _whole_number, "unknown (it is not there)")
    return plain


def _historical(feature: Feature, schema: Schema, click_rate: float) -> Measure:
    entity = " & ".join(feature.columns)
    what, this = feature.name.removeprefix(f"{entity}: "), f"this {entity}"
    counted, _, window = what.partition(" in ")
    when = f"in the last {window}" if window else "so far"
    unit, _, event = what.partition(" since ")
    if counted in ("impressions", "clicks"):
        write: Writer = _number if schema.weighted else _whole_number
        return Measure(f"the number of {counted} of {this} {when}", Origin.HISTORY, write)
    if counted == "click rate":
        return _past_clicks(f"the click rate of {this} {when}", _percent)
    if event in EVENTS:
        length, write = ("time", _duration) if unit == "seconds" else ("number of rows", _number)
        name = f"the {length} since the {EVENTS[event]} of {this}"
        return Measure(name, Origin.HISTORY, write, "unknown (there was none)")
    if what.startswith("lift, half-life "):
        name = f"the click rate of {this} in about the last {what.partition('half-life ')[2]}"
        return _past_clicks(name, _times_the_usual)
    if what == "effect":
        return _past_clicks(f"{PREDICTED} {this}", partial(_moved, click_rate))
    return Measure(feature.name, Origin.HISTORY, _number)


def _past_clicks(name: str, write: Writer) -> Measure:
    return Measure(name, Origin.HISTORY, write, "unknown", kind="past_clicks")


def _pooled(feature: Feature, click_rate: float) -> Measure:
    if feature.name == LOG_ODDS:
        return Measure(f"{PREDICTED} the row", Origin.POOLED, partial(_moved, 0.5), "unknown")
    if feature.name == SUM:
        write = partial(_moved, click_rate)
        return Measure(f"{PREDICTED} the row's categories", Origin.POOLED, write)
    if feature.name == VARIANCE:
        return Measure("how little history the row's categories have", Origin.POOLED, None)
    return Measure(feature.name, Origin.POOLED, _number)


def _standing(feature: Feature, compared: Measure) -> Measure:
    origin = max(compared.origin, Origin.HISTORY)
    if feature.name.endswith(RANK):
        name = f"the percentile in its slate of {compared.name}"
        return Measure(name, origin, _percentile, compared.missing)
    return Measure(f"{compared.name}, against the rest of its slate", origin, None)


def _number(value: float, digits: int) -> str:
    value = 0 if abs(value) < 1e-30 else value  # LightGBM's threshold just beside zero
    if abs(value) >= 1000:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{value:.{digits + 1}g}"


def _whole_number(count: float, digits: int) -> str:
    """No count lies between a threshold and its floor."""
    return f"{math.floor(count):,}"


def _percent(rate: float, digits: int) -> str:
    return f"{100 * rate:.{digits}g}%"


def _percentile(rank: float, digits: int) -> str:
    return f"{100 * rank:.{digits}g}"


def _duration(seconds: float, digits: int) -> str:
    """In the largest unit of which it has two.

    >>> _duration(9000, 3), _duration(90, 3)
    ('2.5 hours', '90 seconds')
    """
    for unit, length in TIME_UNITS.items():
        if abs(seconds) >= 2 * length:
            return f"{seconds / length:.{digits}g} {unit}"
    return f"{round(seconds, 3):.{digits}g} seconds"


def _hours(hours: float, digits: int) -> str:
    return _duration(hours * TIME_UNITS["hours"], digits)


def _times_the_usual(lift: float, digits: int) -> str:
    return f"{math.exp(lift):.{digits}g} times the usual"


def _moved(click_rate: float, log_odds: float, digits: int) -> str:
    """The click rate after that change to its log-odds.

    >>> _moved(0.5, -3.121, 3)
    '4.22%'
    """
    odds = click_rate / (1 - click_rate) * math.exp(log_odds)
    return _percent(odds / (1 + odds), digits)
