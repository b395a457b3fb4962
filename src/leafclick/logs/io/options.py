"""The settings for reading a file: how its text, its numbers and its times are written."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leafclick.legacy.reading import FirstRules
from leafclick.logs.io.rules import Rules
from leafclick.schema import Frozen

# Nanoseconds in each unit that a time may be counted in, from 1970 UTC.
EPOCH_UNITS = {
    "days": 86_400 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | date) else value


def _spelled(value: object) -> object:
    if value is None or isinstance(value, bool):
        raise ValueError('YAML gives this word a meaning of its own; quote it, like "NULL"')
    return str(value) if isinstance(value, int | float | Path) else value


def _check_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; write one like UTC or Europe/Berlin") from None
    return zone


def _check_format(format: str) -> str:
    if format != "iso" and format not in EPOCH_UNITS and "%" not in format:
        raise ValueError(f"write iso, {', '.join(EPOCH_UNITS)}, or a pattern like %d/%m/%Y %H:%M")
    return format


def _check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError("not an encoding; write one like utf-8, cp1252 or utf-16") from None
    return encoding


Text = Annotated[str, BeforeValidator(_spelled)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]


class Reading(Frozen, frozen=True):
    """How a file is written."""

    encoding: Annotated[str, AfterValidator(_check_encoding)] = "utf-8"
    delimiter: str | None = Field(None, min_length=1, max_length=1)  # None: as the file shows
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    names: Texts = ()  # the log's columns, when its files have no header
    list_separators: str = Field("|,;", min_length=1)  # between the items of a list in one cell
    quoting: Literal["standard", "backslash", "none"] | None = None  # None: standard, if plausible
    aliases: dict[Text, Text] = Field(default_factory=dict)  # a file's name for a column, and ours
    version: Literal[1, 2] = 2  # a saved model reads by the rules that it was trained with

    @property
    def rules(self) -> Rules:
        return FirstRules() if self.version == 1 else Rules()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.thousands == self.decimal:
            raise ValueError("thousands and decimal must be different marks")
        return self


class TimeFormat(Frozen, frozen=True):
    """How a column with the role `timestamp` is written, where that differs from the log's time."""

    format: Annotated[str, AfterValidator(_check_format)] | None = None
    zone: Annotated[str, AfterValidator(_check_zone)] | None = None


class TimeColumn(Frozen, frozen=True):
    """When each impression was shown."""

    column: Text
    format: Annotated[str, AfterValidator(_check_format)] = "iso"
    zone: Annotated[str, AfterValidator(_check_zone)] = "UTC"  # of days, and of bare times
    time_of_day: Text | None = None  # another column, when `column` holds only the date
    from_path: re.Pattern[str] | None = None  # its group finds the time in a file's path
    first_day: date | None = None
    last_day: date | None = None
    skip_days: Annotated[tuple[date, ...], BeforeValidator(_listed)] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, self.time_of_day) if self.time_of_day else (self.column,)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.from_path and self.from_path.groups != 1:
            raise ValueError(r"from_path needs exactly one group, like day_(\d+)")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("first_day is after last_day")
        return self
