"""Historical features: what each entity did strictly before an impression.

The pipeline, the saved model and the online trainer all compute them here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from leafclick.compute import parallel_map
from leafclick.features.feature import Feature, Kind
from leafclick.features.keys import keys_of
from leafclick.features.ledger import ALL_TIME, Ledger
from leafclick.schema import HOUR, LABEL, SECOND, TIME, Array, Schema, microseconds

MEASURES: dict[str, Kind] = {"impressions": "count", "clicks": "count", "click rate": "rate"}


@dataclass(frozen=True)
class History:
    schema: Schema
    windows: Sequence[str]
    smoothing: float  # how many impressions the prior is worth
    ledgers: Sequence[Ledger]  # one per entity, then one for the whole log
    as_of: int  # no row later than this is counted

    @classmethod
    def empty(cls, schema: Schema, windows: Sequence[str], smoothing: float) -> "History":
        ledgers = [Ledger()] * (len(schema.entities) + 1)
        return cls(schema, windows, smoothing, ledgers, -int(ALL_TIME))

    @property
    def lag(self) -> int:
        return microseconds(self.schema.lag)

    @property
    def spans(self) -> Array:
        return np.array([ALL_TIME, *map(microseconds, self.windows)])

    def features(self) -> list[Feature]:
        return [feature for entity in self.schema.entities for feature in self._declare(entity)]

    def _declare(self, entity: Sequence[str]) -> list[Feature]:
        name, columns = " & ".join(entity), tuple(entity)
        features = [
            Feature(f"{name}: {measure}{self._span(window)}", "historical", kind, columns, window)
            for window in (None, *self.windows)
            for measure, kind in MEASURES.items()
        ]
        since = f"{name}: {'seconds' if self.schema.timezone else 'rows'} since last seen"
        return [*features, Feature(since, "historical", "count", columns)]

    def _span(self, window: str | None) -> str:
        if window is None:
            return ""
        return f" in {window if self.schema.timezone else f'{microseconds(window) // SECOND} rows'}"

    def including(self, table: pa.Table) -> "History":
        """Count labelled rows. One that is out of order counts as of the latest time so far."""
        times = np.maximum.accumulate(np.maximum(table[TIME].to_numpy(), self.as_of))
        return replace(self._merged(table, times, int(times[0])), as_of=int(times[-1]))

    def advanced_to(self, time: int) -> "History":
        """Move on to `time`, and forget the detail that no later row can need."""
        return replace(self._merged(None, np.empty(0, np.int64), time), as_of=time)

    def _merged(self, table: pa.Table | None, times: Array, earliest_query: int) -> "History":
        horizon = earliest_query - self.lag - self.spans[1:].max(initial=0) - HOUR
        labels = np.empty(0) if table is None else table[LABEL].to_numpy()

        def merge(k: int) -> Ledger:
            if table is None or k == len(self.schema.entities):
                keys, moments = np.ones(len(times), np.uint64), _whole_hour(times)
            else:
                keys, moments = self._keys(table, k), times
            return self.ledgers[k].including(keys, moments, labels, horizon)

        return replace(self, ledgers=parallel_map(merge, range(len(self.ledgers))))

    def fill(self, out: Array, table: pa.Table, times: Array) -> None:
        """Write the features of each row, as of its time less the lag, into a (features, rows)."""
        if not self.schema.entities:
            return
        known = times - self.lag
        prior = self._overall_rate(known)
        parts = np.split(out, len(self.schema.entities))

        def fill_entity(k: int) -> None:
            counts, since = self.ledgers[k].before(self._keys(table, k), known, self.spans)
            for w, (impressions, clicks) in enumerate(counts):
                rate = (clicks + self.smoothing * prior) / (impressions + self.smoothing)
                parts[k][3 * w : 3 * w + 3] = impressions, clicks, rate
            parts[k][-1] = (since + self.lag) / SECOND

        parallel_map(fill_entity, range(len(parts)))

    def _keys(self, table: pa.Table, entity: int) -> Array:
        return keys_of([table[name] for name in self.schema.entities[entity]])

    def _overall_rate(self, known: Array) -> Array:
        """The click rate of all whole hours so far; NaN until one has passed."""
        hours, hour_of = np.unique(_whole_hour(known), return_inverse=True)
        counts, _ = self.ledgers[-1].before(np.ones(len(hours), np.uint64), hours, self.spans[:1])
        impressions, clicks = counts[0]
        return np.where(impressions, (clicks + 0.5) / (impressions + 1), np.nan)[hour_of]


def _whole_hour(times: Array) -> Array:
    return times - times % HOUR
