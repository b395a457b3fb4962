"""The words every package shares: column roles, units of time, and the user-facing error."""

import re
from typing import Annotated, Any, Literal, TypeVar

from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ValidationError

Array = NDArray[Any]
# What a feature of a typed log is. A column of another role, such as `multi`, becomes several.
# A "key" is text that only the history reads: see `value_columns`.
Role = Literal["categorical", "numeric", "count", "key"]
TEXT_ROLES = ("categorical", "key")
MOST_VALUES = 8  # of a list, that get a history. Saved models depend on this number.

# A typed log is an Arrow table with these two columns and one for each feature:
# text for a category, float64 for a number or a count, null for a missing value.
LABEL = "@label"  # int8, 0 or 1; for counted impressions, the float64 share that was clicked
TIME = "@time"  # int64 microseconds since 1970 UTC; with no time column, row n is at second n
# These are present only where the dataset declares them.
WEIGHT = "@weight"  # float64 above 0: how many impressions the row stands for
SLATE = "@slate"  # text. A slate's rows share a time, and are adjacent in a labelled log.
ROW_ID = "@row_id"  # text: the dataset's row_id columns, joined
BASELINE = "@baseline"  # float64: the incumbent model's probability
SIDE_KEY = "@key:"  # text; the prefix of a side table's key that is no categorical feature
OWN = "@own:"  # bool; the prefix of a feature that may be the row's own and not a side table's
SEGMENT = "@segment:"  # text; the prefix of each segment column's name

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_LONGEST = 3_650_000 * DAY  # so that sums of times fit 64 bits
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY}


class InputError(ValueError):
    """A fault in the user's data or settings. Commands print its message with no traceback."""


class EmptyFile(InputError):
    """A file with neither a header nor rows. An update passes over it."""


class NotEnoughData(InputError):
    """The rows cannot support what was asked. A study reports this as `not_applicable`."""


class Frozen(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """Settings that cannot change once read, and that refuse unknown keys."""


def microseconds(duration: str) -> int:
    """Read a duration written as a number and one of s, m, h, d.

    >>> microseconds("1.5m")
    90000000
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", duration.strip())
    if match is None:
        raise InputError(f"{duration!r} is not a duration. Write it like 30s, 10m, 2h or 7d.")
    if float(match[1]) * _UNITS[match[2]] > _LONGEST:
        raise InputError(f"{duration[:20]!r} is too long a duration: the limit is 10,000 years.")
    return round(float(match[1]) * _UNITS[match[2]])


def _check_duration(duration: str) -> str:
    microseconds(duration)
    return duration


def _check_refresh(refresh: str) -> str:
    return refresh if refresh == "never" else _check_duration(refresh)


Duration = Annotated[str, AfterValidator(_check_duration)]
Refresh = Annotated[str, AfterValidator(_check_refresh)]  # how often a served model is updated


def value_columns(name: str) -> list[str]:
    """The typed log's columns with the first values of a list that is part of an entity."""
    return [f"{name}#{number}" for number in range(1, MOST_VALUES + 1)]


class Schema(Frozen, frozen=True):
    """What the columns of a typed log mean."""

    roles: dict[str, Role]  # feature columns only, those of side tables included
    entities: tuple[tuple[str, ...], ...] = ()  # columns, or pairs of them, to keep history for
    list_entities: tuple[tuple[str, ...], ...] = ()  # those of which one column is a list
    ages: tuple[str, ...] = ()  # the features that are ages of timestamps
    sources: dict[str, tuple[str, ...]] = {}  # the log's columns behind each age and each match
    scored: dict[str, str] = {}  # the features that are scores, each of a "text" or a "vector"
    user: str | None = None
    item: str | None = None
    timezone: str | None = None  # None when the log has no clock, only an order
    lag: Duration = "0s"  # how long after an impression its label is known
    slate: str | None = None  # the log's name for SLATE
    position: str | None = None  # a numeric feature, null where it is not known
    weighted: bool = False  # whether labelled rows have WEIGHT
    baseline: str | None = None  # the log's name for BASELINE
    segments: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        """The typed columns that describe a row, as opposed to keys of the history."""
        return [name for name, role in self.roles.items() if role != "key"]


Parsed = TypeVar("Parsed", bound=BaseModel)


def parse(kind: type[Parsed], values: object, source: str, prefix: str = "") -> Parsed:
    """Build typed settings, or name each wrong key of `source` and what is wrong with it."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = "; ".join(_describe(fault, prefix) for fault in error.errors())
        raise InputError(f"{source}: {faults}") from None


def _describe(fault: Any, prefix: str) -> str:
    key = ".".join(str(part) for part in (prefix, *fault["loc"]) if part != "")
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a known key; remove it or correct its spelling"
    message = fault["msg"].removeprefix("Value error, ")
    given = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
    return f"{key}: {message}{given}" if key else message
