"""What a model knows of past labels, and the historical features that it gives a row.

A history is a few *components* (`component.py`), each with a store of its keys' states over time
(`store.py`). Learning from a row adds states. Featurizing a row reads the states before its
*cutoff*, the time up to which a served model would know the labels (`refresh.py`). So a row's
features depend only on its own values and on the rows before its cutoff, however those were
batched, and whatever later rows the history has learnt already.

With hourly refreshes and a lag of ten minutes, say, the times for one row are:

    13:42  the last row before the cutoff; the row's windows *end* just after it
    13:50  the cutoff
    14:25  the row itself; ages are measured up to here

The pipeline, the saved model, `update`, `evaluate` and the live trainer all compute them here.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from leafclick.features import ties
from leafclick.features.component import Component, HistoryConfig, Outcomes, Viewpoints
from leafclick.features.components import COMPONENTS
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows
from leafclick.features.refresh import served_cutoffs
from leafclick.features.store import StateStore
from leafclick.features.totals import NEVER, Totals, Traffic
from leafclick.legacy import sliding
from leafclick.schema import Array, InputError, Schema, microseconds
from leafclick.storage import chunks


@dataclass(frozen=True)
class History:
    """It never changes: learning gives a new history, which shares most of this one's memory."""

    schema: Schema
    config: HistoryConfig
    components: tuple[Component, ...]
    stores: dict[str, StateStore]  # by the component's name
    latest: int = NEVER  # the time of the last row that it has learnt
    as_of: int = NEVER  # it has been told of all traffic before this time; at least `latest`
    earliest_cutoff: int = NEVER  # the states that only earlier cutoffs need may have been dropped
    # The fingerprints of the rows learnt at the time `latest`, to tell a repeat from a new row.
    latest_rows: Array = field(default_factory=partial(np.empty, 0, np.uint64))

    @classmethod
    def empty(cls, schema: Schema, config: HistoryConfig) -> Self:
        if unknown := set(config.components) - set(COMPONENTS):
            raise InputError(f"This leafclick has no history of {min(unknown)}. Upgrade it.")
        named = (COMPONENTS[name](schema, config) for name in config.components)
        components = tuple(c for c in named if c.features or isinstance(c, Totals))
        stores = {component.name: StateStore(component.state_width) for component in components}
        return cls(schema, config, components, stores)

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for component in self.components for feature in component.features]

    @cached_property
    def feature_components(self) -> list[Component]:
        """The components but for the totals."""
        return [component for component in self.components if component.features]

    @cached_property
    def lag(self) -> int:
        """How long after an impression its label is known."""
        return microseconds(self.schema.lag)

    @cached_property
    def lateness(self) -> int:
        """How far behind `latest` an update may add a row. With no timestamps, none is late."""
        return microseconds(self.config.lateness) if self.schema.timezone else 0

    @cached_property
    def traffic(self) -> Traffic:
        """What the totals say. Every history has them, and the other components build on them."""
        return Traffic(Totals(self.schema, self.config), self.stores[Totals.name])

    @property
    def click_rate(self) -> float:
        """Of all the rows that were ever learnt."""
        return self.traffic.click_rate

    # Learning

    def learning_order(self, rows: KeyedRows) -> Array:
        """The order in which to learn rows that are sorted by time.

        What is learnt depends on the order of rows that share a time. With `shuffled_ties` that
        order follows from their values, and not from how a user's files happened to list them.
        """
        return ties.in_order(rows.times, self.tie_breakers(rows))

    def tie_breakers(self, rows: KeyedRows) -> Array:
        """Empty if ties keep the order in which they are given."""
        return ties.hashes(rows) if self.config.shuffled_ties else np.empty(0, np.uint64)

    def outcomes(self, rows: KeyedRows) -> Outcomes:
        """With each row's expected click rate: that of its slate size and position so far."""
        return self.traffic.outcomes(rows.contexts, rows.times, rows.labels, rows.weights)

    def including(self, rows: KeyedRows, earliest_cutoff: int | None = None) -> Self:
        """Learn from labelled rows, which must be in time order and no earlier than `latest`.

        The result can featurize rows whose cutoffs are `earliest_cutoff` or later. By default
        those are the rows that come after these. It cannot bring back states that were dropped, so
        it must not be before this history's own `earliest_cutoff`.
        """
        history = self
        for part in chunks(len(rows)):
            history = history._including(rows[part], earliest_cutoff)
        return history

    def _including(self, rows: KeyedRows, earliest_cutoff: int | None) -> Self:
        latest = int(rows.times[-1])
        cutoff = latest - self.lag if earliest_cutoff is None else earliest_cutoff
        outcomes = self.outcomes(rows)
        # Windows will end just after the last row before the cutoff, or later. That row may be one
        # of these, or one that was learnt before. It decides which old states can be dropped.
        earlier = outcomes.times[outcomes.times < cutoff]
        earliest_end = earlier[-1] if len(earlier) else self.traffic.last_row_before(cutoff)
        history = self
        for component in self.components:
            history = history.taught(component, component.keys(rows), outcomes, earliest_end)
        latest_rows = rows[rows.times == latest].fingerprints()
        if latest == self.latest:
            latest_rows = np.append(self.latest_rows, latest_rows)
        return replace(
            history, latest=latest, as_of=latest, earliest_cutoff=cutoff, latest_rows=latest_rows
        )

    def taught(
        self, component: Component, keys: Array, outcomes: Outcomes, earliest_end: float
    ) -> Self:
        """The history in which one component alone has learnt from rows with these keys."""
        store = self.stores[component.name]
        draft = store.draft(keys)
        component.learn(draft, outcomes)
        store = store.including(draft, component.limits(earliest_end))
        return replace(self, stores=self.stores | {component.name: store})

    def rewound(self, time: int) -> Self:
        """The history without the rows from this time on, which must not be before
        `earliest_cutoff`. They can then be learnt again, together with a row that came late."""
        if time > self.latest:
            return self
        stores = {name: store.rewound(float(time)) for name, store in self.stores.items()}
        latest = int(self.traffic.last_row_before(time))
        return replace(
            self, stores=stores, latest=latest, as_of=latest, latest_rows=self.latest_rows[:0]
        )

    # Featurizing

    def served(self, times: Array) -> tuple[Array, Array]:
        """For rows that are scored now, with no further update: their times, moved up to `as_of`
        if they are earlier, and their cutoffs."""
        if self.schema.timezone or self.config.sliding:
            return served_cutoffs(times, self.config.refresh, self.as_of, self.latest, self.lag)
        # With no timestamps, whatever the model has been told is already older than the lag.
        cutoffs = np.full(len(times), self.as_of)
        return cutoffs + self.lag, cutoffs

    def viewpoints(self, contexts: Array, times: Array, cutoffs: Array) -> Viewpoints:
        if self.config.sliding:
            ends = sliding.window_ends(cutoffs, self.as_of)
        else:
            ends = self.traffic.ends(cutoffs)
        max_age = float(self.lag + self.config.max_staleness)
        return self.traffic.viewpoints(contexts, times, ends, max_age)

    def write_features(
        self, out: Array, column: int, rows: KeyedRows, times: Array, cutoffs: Array
    ) -> None:
        """Fill `out` from this column on, as if the rows were at these times."""
        view = self.viewpoints(rows.contexts, times, cutoffs)
        for component in self.feature_components:
            self.write_component(out, column, component, component.keys(rows), view)
            column += len(component.features)

    def write_component(
        self, out: Array, column: int, component: Component, keys: Array, view: Viewpoints
    ) -> None:
        """The features of one component alone, for rows with these keys."""
        states = self.stores[component.name].before(keys, view.ends, component.look_back)
        component.write_features(out, column, states, view)
