"""The test rows of a typed log: what measuring a model needs of them, apart from features."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.evaluation.days import local_days
from leafclick.evaluation.segments import Segment
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.split import Split
from leafclick.schema import BASELINE, LABEL, SEGMENT, SLATE, TIME, WEIGHT, Schema


class HeldOut:
    def __init__(self, log: Path, schema: Schema, split: Split) -> None:
        self.log, self.schema, self.split = log, schema, split
        wanted = {LABEL, TIME, WEIGHT, SLATE, BASELINE, schema.user, schema.item}
        wanted |= {SEGMENT + name for name in schema.segments}
        columns = [name for name in pq.read_schema(log).names if name in wanted]
        self.table = pa.concat_tables(read_log(log, split.test, columns=columns))
        self.labels, self.times = self.table[LABEL].to_numpy(), self.table[TIME].to_numpy()
        self.weights = self.table[WEIGHT].to_numpy() if schema.weighted else None
        self.baseline = self.table[BASELINE].to_numpy() if schema.baseline else None

    def keys(self, time_column: str | None) -> dict[str, pa.ChunkedArray]:
        """The time, user, item and slate, under the log's own names."""
        schema, keys = self.schema, {}
        if time_column:
            keys[time_column] = self.table[TIME].cast(pa.timestamp("us", schema.timezone))
        named = {schema.user: schema.user, schema.item: schema.item, schema.slate: SLATE}
        return keys | {name: self.table[column] for name, column in named.items() if name}

    def segments(self) -> list[Segment]:
        """New against known users and items, the dataset's own segments, and the days."""
        entities = {"users": self.schema.user, "items": self.schema.item}
        found = [self._novelty(name, column) for name, column in entities.items() if column]
        found += [Segment.of_column(s, self.table[SEGMENT + s]) for s in self.schema.segments]
        days = local_days(self.times, self.schema.timezone)
        return found if days is None else [*found, Segment.of_days(days)]

    def periods(self) -> dict[str, list[str]]:
        """The first and last day of each part of the log. Empty if it has no timestamps."""
        if self.schema.timezone is None:
            return {}
        times = pq.read_table(self.log, columns=[TIME])[TIME]
        parts = {"train": self.split.train, "validation": self.split.validation}
        parts["test"] = self.split.test
        ends = times.take([row for part in parts.values() for row in (part.start, part.stop - 1)])
        days = np.asarray(local_days(ends.to_numpy(), self.schema.timezone), "datetime64[D]")
        return dict(zip(parts, days.astype(str).reshape(-1, 2).tolist(), strict=True))

    def _novelty(self, name: str, column: str) -> Segment:
        """An entity is new if no training or validation row has it."""
        values = self.table[column]
        unseen = values.drop_null().unique()
        for earlier in read_log(self.log, slice(0, self.split.test_start), 1 << 20, [column]):
            unseen = unseen.filter(pc.invert(pc.is_in(unseen, earlier[column].unique())))
        group = pc.is_in(values, unseen).to_numpy() + 2 * values.is_null().to_numpy()
        return Segment(name, ["known", "new", "(missing)"], group)
