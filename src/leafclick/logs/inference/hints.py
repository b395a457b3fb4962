"""What the user has said about a log, and what is proposed for it."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from leafclick.logs.datasets.dataset import Dataset

COLUMN_KEYS = ("slate", "position", "shown", "weight", "impressions", "baseline")


@dataclass(frozen=True)
class Hints:
    """The flags of `inspect` and `init`. None leaves the matter to a guess.

    Where a flag names a column, "none" says that the log has no such column.
    """

    label: str | None = None
    time: str | None = None
    time_format: str | None = None
    time_of_day: str | None = None
    zone: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    quoting: str | None = None
    lag: str | None = None
    slate: str | None = None
    position: str | None = None
    shown: str | None = None
    weight: str | None = None
    impressions: str | None = None
    negative_rate: float | None = None
    baseline: str | None = None
    segments: list[str] | None = None
    row_id: list[str] | None = None
    sides: list[Path] | None = None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Hints":
        return cls(**{hint.name: arguments.get(hint.name) for hint in fields(cls)})

    def stated(self, *keys: str) -> dict[str, Any]:
        """Those of `keys` that the user gave."""
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    def given(self, *keys: str) -> dict[str, Any]:
        """The same, with "none" as None."""
        return {
            key: None if value == "none" else value for key, value in self.stated(*keys).items()
        }


@dataclass
class Proposal:
    dataset: Dataset
    warnings: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # why each column has its role
