"""What a model knows of past labels, and the historical features that it gives a row.

The pipeline, the saved model, `update`, `evaluate` and the live trainer all compute them here. A
row's features depend only on its own values and on the rows before its *cutoff*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from leafclick.features import counters, effects
from leafclick.features.feature import Feature
from leafclick.features.keyed import KeyedRows, key_fields
from leafclick.features.keys import salted
from leafclick.features.refresh import served_cutoffs
from leafclick.features.store import Segment, StateStore, number_keys
from leafclick.features.totals import NEVER, WHOLE_LOG, Moments, context_rate, moments, overall_rate
from leafclick.schema import HOUR, SECOND, Array, Duration, Frozen, Refresh, Schema, microseconds

GRACE = 600 * SECOND  # how late a refresh may be before the features stop ageing
EFFECTS = "entity effects: sum"


class HistoryConfig(Frozen, frozen=True):
    windows: tuple[Duration, ...]
    smoothing: float  # how many impressions the prior of a click rate is worth
    half_lives: tuple[Duration, ...] = ()
    retention: Duration | None = None
    variances: tuple[tuple[float, ...], ...] = ()  # of the entity effects; none if they are off
    own_effects: tuple[int, ...] = ()  # the key fields whose effect is a feature of its own
    refresh: Refresh = "0s"
    # In microseconds: how far ages run on, past the lag, after the last known row. A model that
    # is not refreshed on time then keeps the features of the stalest rows that it was trained on.
    max_staleness: int = 0
    # As in model format 1: windows slide until GRACE after `as_of`, whatever rows are known.
    sliding: bool = False


class Outcomes(NamedTuple):
    """Labelled rows in time order, with the click rate that each one's context had."""

    times: Array
    labels: Array
    weights: Array
    expected: Array


@dataclass(frozen=True)
class History:
    schema: Schema
    config: HistoryConfig
    stores: dict[str, StateStore]  # `totals` (whole log and contexts), `counters` and `effects`
    as_of: int = NEVER  # every row before this time is counted
    latest: int = NEVER  # the time of the last row counted
    latest_rows: Array = field(default_factory=partial(np.empty, 0, np.uint64))  # fingerprints

    @classmethod
    def empty(cls, schema: Schema, config: HistoryConfig) -> Self:
        widths = {
            "totals": counters.DECAYED,
            "counters": counters.DECAYED + 2 * len(config.half_lives),
            "effects": effects.WIDTH,
        }
        return cls(schema, config, {k: StateStore.of(Segment.empty(w)) for k, w in widths.items()})

    @cached_property
    def lag(self) -> int:
        return microseconds(self.schema.lag)

    @property
    def click_rate(self) -> float:
        """Of all the rows that were ever counted."""
        return float(_overall_rate(self._totals(np.array([np.inf])))[0])

    @cached_property
    def features(self) -> list[Feature]:
        config, timed = self.config, self.schema.timezone is not None
        declare = partial(counters.declare, windows=config.windows, half_lives=config.half_lives)
        found = [f for entity in self.schema.entities for f in declare(entity, timed=timed)]
        if config.variances:
            names = "entity effects: log-odds", "entity effects: variance", EFFECTS
            found += [Feature(name, "historical", "number") for name in names]
            for columns in map(key_fields(self.schema).__getitem__, config.own_effects):
                name = f"{' & '.join(columns)}: effect"
                found.append(Feature(name, "historical", "number", columns))
        return found

    @property
    def effect_width(self) -> int:
        """How many of the features, the last ones, come from the entity effects."""
        return 3 + len(self.config.own_effects) if self.config.variances else 0

    def including(self, rows: KeyedRows, earliest_cutoff: int | None = None) -> Self:
        """Learn from labelled rows in time order, none of them before `as_of`.

        Detail is kept for cutoffs from `earliest_cutoff` on: by default, for later rows only.
        """
        if not len(rows):
            return self
        latest, times = int(rows.times[-1]), rows.times.astype(np.float64)
        cutoff = latest - self.lag if earliest_cutoff is None else earliest_cutoff
        end = max(self._end(cutoff), times[times < cutoff].max(initial=NEVER))
        totals, expected = self.count_totals(rows, end)
        outcomes = Outcomes(times, rows.labels, rows.weights, expected)
        stores = {"totals": totals, "counters": self.count(self.entity_keys(rows), outcomes, end)}
        if self.config.variances:
            stores["effects"] = self.learn(self.effect_keys(rows), outcomes, end)
        last = rows[rows.times == latest].fingerprints()
        last = np.append(self.latest_rows, last) if latest == self.latest else last
        return replace(
            self, stores=self.stores | stores, as_of=latest, latest=latest, latest_rows=last
        )

    def has_seen(self, rows: KeyedRows) -> Array:
        """Which rows are earlier than `as_of`, or repeat one that was counted at that time."""
        seen = rows.times < self.as_of
        tied = np.flatnonzero(rows.times == self.latest)
        prints, known = rows[tied].fingerprints(), np.sort(self.latest_rows)
        order = np.argsort(prints, kind="stable")
        ordered = prints[order]
        repeat = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        counted = np.searchsorted(known, ordered, "right") - np.searchsorted(known, ordered)
        seen[tied[order]] |= repeat < counted
        return seen

    def segments(self) -> dict[str, Segment]:
        """The least that later rows need. It is the same however the rows were batched."""
        end = self._end(self.latest - self.lag)
        return {name: self.segment(name, end) for name in self.stores}

    def with_tuned_effects(self, rows: KeyedRows, cutoffs: Array, wide: Sequence[int]) -> Self:
        """Turn the entity effects on, with the prior variances that best predict these rows.

        The entities get a feature each, and so do the `wide` fields, which have many categories.
        """
        offsets = _logit(self._count_totals(rows)[1])
        observed = effects.Observations(rows.times * 1.0, offsets, rows.labels, rows.weights)
        is_entity = [group in self.schema.entities for group in key_fields(self.schema)] + [True]
        slots = number_keys(self.effect_keys(rows))[1]
        variances = effects.tune_variances(slots, observed, cutoffs, is_entity)
        tuned = {"variances": variances.tolist(), "own_effects": sorted({*self._entities, *wide})}
        return replace(self, config=HistoryConfig(**self.config.model_dump() | tuned))

    def served(self, times: Array) -> tuple[Array, Array]:
        """For rows that come after everything counted: the times that ages run to, and cutoffs."""
        if self.schema.timezone or self.config.sliding:
            return served_cutoffs(times, self.config.refresh, self.as_of, self.latest, self.lag)
        # With no timestamps, whatever the model has been told is already older than the lag.
        cutoffs = np.full(len(times), self.as_of)
        return cutoffs + self.lag, cutoffs

    def write_features(self, out: Array, column: int, rows: KeyedRows, cutoffs: Array) -> None:
        """Fill `out` from this column on."""
        at = self.moments(rows.contexts, rows.times, cutoffs)
        self.write_counters(out, column, self.entity_keys(rows), at)
        if self.config.variances:
            column += len(self.features) - self.effect_width
            self.write_effects(out, column, self.effect_keys(rows), at)

    # One store at a time. `end` is the time of the last row before the earliest cutoff to come.

    def count_totals(self, rows: KeyedRows, end: float) -> tuple[StateStore, Array]:
        totals, expected = self._count_totals(rows)
        return self.stores["totals"].including(totals, *self._limits(end)["totals"]), expected

    def count(self, keys: Array, rows: Outcomes, end: float) -> StateStore:
        new, places = self.stores["counters"].extend(keys)
        counters.count(new.states, places, *rows, self._half_lives, self._retention)
        return self.stores["counters"].including(new, *self._limits(end)["counters"])

    def learn(self, keys: Array, rows: Outcomes, end: float) -> StateStore:
        new, places = self.stores["effects"].extend(keys)
        observed = effects.Observations(rows.times, _logit(rows.expected), *rows[1:3])
        effects.learn(new.states, places, *observed, self._variances, self._retention)
        return self.stores["effects"].including(new, *self._limits(end)["effects"])

    def segment(self, name: str, end: float) -> Segment:
        return self.stores[name].compacted(*self._limits(end)[name])

    def moments(self, contexts: Array, times: Array, cutoffs: Array) -> Moments:
        """Windows end just after the last row before the cutoff, and so do not run empty in a
        model that is not refreshed."""
        timing = self._windows, *self._timing
        return Moments(*moments(*self._all_totals, contexts, times, cutoffs, *timing))

    def moments_from(self, ends: Array, now: Array, prior: Array, offsets: Array) -> Moments:
        starts, expiry = ends[:, None] - self._windows, ends - self._retention
        return Moments(ends.reshape(-1, 1), starts, now, expiry, prior, offsets)

    def write_counters(self, out: Array, column: int, keys: Array, at: Moments) -> None:
        states = self.stores["counters"].before(keys, at.starts)
        settings = float(self.config.smoothing), self._half_lives
        counters.write_features(out, column, states, at.now, at.expiry, at.prior, *settings)

    def write_effects(self, out: Array, column: int, keys: Array, at: Moments) -> None:
        states = self.stores["effects"].before(keys, at.ends)[:, :, 0]
        settings = self._variances, self._own_effects
        effects.write_features(out, column, states, at.now, at.expiry, at.offsets, *settings)

    def _count_totals(self, rows: KeyedRows) -> tuple[Segment, Array]:
        """The totals after each row, and the click rate that the earlier ones give its context."""
        totals, places = self.stores["totals"].extend(_total_keys(rows))
        observed = rows.times.astype(np.float64), rows.labels, rows.weights, rows.labels
        counters.count(totals.states, places, *observed, np.empty(0), np.inf)
        return totals, _expected(totals.states[places - 1])

    def _totals(self, moments: Array) -> Array:
        keys = np.full((len(moments), 1), WHOLE_LOG)
        return self.stores["totals"].before(keys, moments.reshape(-1, 1))[:, 0, 0]

    def _end(self, cutoff: int) -> float:
        """The time of the last row before the cutoff."""
        return max(self._totals(np.array([float(cutoff)]))[0, counters.LAST_SEEN], NEVER)

    def _limits(self, end: float) -> dict[str, tuple[float, float]]:
        """For each store, the earliest moment that will be asked about, and its retention."""
        return {
            "totals": (float(end // HOUR * HOUR), np.inf),
            "counters": (float(end - self._windows.max()), self._retention),
            "effects": (float(end), self._retention),
        }

    def entity_keys(self, rows: KeyedRows) -> Array:
        return salted(rows.keys, self._entities)

    def effect_keys(self, rows: KeyedRows) -> Array:
        return salted(rows.keys, self._effect_fields)

    @cached_property
    def _effect_fields(self) -> Array:
        """Every key field, and last an intercept, which follows the drift of the whole log."""
        return np.append(np.arange(len(key_fields(self.schema))), -1)

    @cached_property
    def _all_totals(self) -> Segment:
        store = self.stores["totals"]
        return store.compacted(-np.inf, np.inf) if len(store.recent.keys) else store.base

    @cached_property
    def _timing(self) -> tuple[float, float, float]:
        sliding_until = float(self.as_of + GRACE) if self.config.sliding else np.nan
        return sliding_until, float(self.lag + self.config.max_staleness), self._retention

    @cached_property
    def _entities(self) -> Array:
        return np.array(list(map(key_fields(self.schema).index, self.schema.entities)), np.int64)

    @cached_property
    def _own_effects(self) -> Array:
        return np.array(self.config.own_effects, np.int64)

    @cached_property
    def _windows(self) -> Array:
        return np.array([0, *map(microseconds, self.config.windows)], np.float64)

    @cached_property
    def _half_lives(self) -> Array:
        return np.array(list(map(microseconds, self.config.half_lives)), np.float64)

    @cached_property
    def _retention(self) -> float:
        return float(microseconds(self.config.retention)) if self.config.retention else np.inf

    @cached_property
    def _variances(self) -> Array:
        return np.array(self.config.variances)


def is_effect(feature: Feature) -> bool:
    return feature.name.startswith("entity effects: ") or feature.name.endswith(": effect")


def _total_keys(rows: KeyedRows) -> Array:
    return np.column_stack([np.full(len(rows), WHOLE_LOG), rows.contexts])


def _overall_rate(totals: Array) -> Array:
    return overall_rate(totals[:, counters.CLICKS], totals[:, counters.IMPRESSIONS])


def _expected(totals: Array) -> Array:
    """The click rate of each row's context, from its totals and those of the whole log."""
    context, overall = totals[:, 1], _overall_rate(totals[:, 0])
    return context_rate(context[:, counters.CLICKS], context[:, counters.IMPRESSIONS], overall)


def _logit(p: Array) -> Array:
    return np.log(p / (1 - p))
