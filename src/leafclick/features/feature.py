"""What one column of the feature matrix is."""

from dataclasses import dataclass
from typing import Literal

# The first three are codes: of a plain category, of an entity, and of a pair of columns.
Kind = Literal["category", "id", "cross", "number", "count", "rate"]
# The linear layer has a group of weights for each kind of code.
CODED = {"categories": "category", "ids": "id", "crosses": "cross"}


@dataclass(frozen=True)
class Feature:
    name: str
    group: Literal["contextual", "historical"]
    kind: Kind
    columns: tuple[str, ...] = ()  # the log's columns that it comes from
    window: str | None = None  # how far back a historical feature looks; None is all the way
    width: int = 0  # how many codes it has; 0 for a numeric feature
    rising: bool = False  # whether the trees must never predict less for a higher value
