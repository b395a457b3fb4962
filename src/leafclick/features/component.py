"""What a component of the history is: the settings it is given, and the interface it implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows
from leafclick.features.keys import ALL_BITS, salted
from leafclick.features.states import Limits
from leafclick.features.store import AT_THE_END, Draft
from leafclick.schema import Array, Duration, Frozen, Refresh, Schema, microseconds

SHORT_KEY = np.uint64(0xFFFF_FFFF_FFFF_0000)  # of a billion keys, 4 in a million share 48 bits


class HistoryConfig(Frozen, frozen=True):
    """Saved with a model. Each default is for the models that were saved before its key existed."""

    windows: tuple[Duration, ...]
    smoothing: float  # how many impressions the prior of a click rate is worth
    half_lives: tuple[Duration, ...] = ()
    retention: Duration | None = None  # a key that is not seen for this long is forgotten
    variances: tuple[tuple[float, ...], ...] = ()  # of the entity effects; none if they are off
    own_effects: tuple[int, ...] = ()  # the key fields whose effect is a feature of its own
    components: tuple[str, ...] = ("totals", "counters", "effects")
    refresh: Refresh = "0s"
    lateness: Duration = "6h"  # how far behind the newest row an update may still add one
    # A cap on ages when updates stop, in microseconds. With 70 minutes, no lag and a last known row
    # at noon, a row at 18:00 gets the ages of one at 13:10, as the stalest training rows had.
    max_staleness: int = 0
    rounded: bool = False  # whether keys and states keep only the bits that matter
    shuffled_ties: bool = False  # see `History.learning_order`
    sliding: bool = False  # see `legacy/sliding.py`


class Outcomes(NamedTuple):
    """What is learnt from each of some labelled rows, which are in time order."""

    times: Array  # as floats
    labels: Array
    weights: Array
    expected: Array  # the click rate of the earlier rows in the same context; see `totals.py`

    @property
    def offsets(self) -> Array:
        """The log-odds of `expected`."""
        return np.log(self.expected / (1 - self.expected))

    def take(self, rows: slice | Array) -> "Outcomes":
        return Outcomes._make(values[rows] for values in self)


class Viewpoints(NamedTuple):
    """From where each of some rows to be featurized looks back on the history."""

    ends: Array  # the row knows the states before this time, and its windows end here
    now: Array  # the time up to which ages are measured and decay is applied
    click_rates: Array  # of the whole log, up to the last full hour; the prior of other rates
    offsets: Array  # the log-odds of a click in the row's context

    def take(self, rows: slice | Array) -> "Viewpoints":
        return Viewpoints._make(values[rows] for values in self)


@dataclass(frozen=True)
class Component(ABC):
    """One thing that the history tracks. It says which keys a row has, how a row changes their
    states, and which features the states give. `History` keeps the states, in a store of its name.

    To add one, write a subclass and list it in `components.py`.
    """

    schema: Schema
    config: HistoryConfig

    name: ClassVar[str]
    # True if there is a field for each entity, and a key's states and features depend neither on
    # its field nor on the row's other keys. The backfill then spreads the keys over several
    # tasks, and passes each key as a row of its own.
    independent_keys: ClassVar[bool] = False

    @property
    @abstractmethod
    def state_width(self) -> int:
        """How many floats a state has, its time included."""

    @property
    @abstractmethod
    def features(self) -> list[Feature]:
        """In the order in which they are written. With none, the component is left out."""

    @abstractmethod
    def keys(self, rows: KeyedRows) -> Array:
        """The (rows, fields) keys. No row may have a key twice: see `field_keys`."""

    @abstractmethod
    def learn(self, draft: Draft, outcomes: Outcomes) -> None:
        """Write the state of each key after each row, from the state before it."""

    @abstractmethod
    def write_features(self, out: Array, column: int, states: Array, view: Viewpoints) -> None:
        """Fill `out` from this column on. `states` is (rows, fields, look_back, state_width)."""

    @cached_property
    def look_back(self) -> Array:
        """How long before a viewpoint's end each of the states that features read lies."""
        return AT_THE_END

    @property
    def look_back_width(self) -> int:
        """How many of a state's first values are read, once a later state is the key's last."""
        return self.state_width

    @cached_property
    def retention(self) -> float:
        """A key that has been idle for longer must be treated as new: its state may be gone."""
        return float(microseconds(self.config.retention)) if self.config.retention else np.inf

    def limits(self, earliest_end: float) -> Limits:
        """What its store must keep, if no viewpoint will end before `earliest_end`."""
        horizon = float(earliest_end - self.look_back.max())
        return Limits(horizon, expiry=horizon - self.retention)

    def field_keys(self, rows: KeyedRows, fields: Array, groups: Array | None = None) -> Array:
        """The rows' keys in these key fields, changed so that no two fields share one, unless they
        have one number in `groups`. A list's value has one key wherever in the list it stands."""
        return salted(rows.keys, fields, SHORT_KEY if self.config.rounded else ALL_BITS, groups)
