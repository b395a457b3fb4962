"""What a scorer learns from: how much more often than expected each text or vector was clicked."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick import compute
from leafclick.engine import connect, quoted_path
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, Schema

# A slate with this many clicks, such as an A/B test in a log of counts, shows its own click rate.
TELLING_CLICKS = 10
PRIOR_CLICKS = 5  # added to both sides of a lift, so that a value with no click has a logarithm
UNEXPLAINED = 0.04  # the variance of a lift that the text cannot explain, however many rows show it


@dataclass(frozen=True)
class Lifts:
    """An entry for each value in each group. Only values in one group are compared."""

    values: Array  # fingerprints
    groups: Array
    clicks: Array
    expected: Array  # the clicks that an average value would have had in its place

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty(0, np.uint64), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        values, groups, clicks, expected = (column.to_numpy() for column in table.columns)
        return cls(values, groups, clicks, expected)

    def joined(self, other: Self) -> Self:
        """With a value's entries in one group added up."""
        names = [field.name for field in fields(self)]
        both = pa.table({n: np.append(getattr(self, n), getattr(other, n)) for n in names})
        grouped = both.group_by(["values", "groups"], use_threads=False)
        sums = grouped.aggregate([("clicks", "sum"), ("expected", "sum")])
        return self.of(sums.sort_by([("values", "ascending"), ("groups", "ascending")]))

    def __getitem__(self, kept: Array) -> Self:
        return type(self)(
            self.values[kept], self.groups[kept], self.clicks[kept], self.expected[kept]
        )

    def __len__(self) -> int:
        return len(self.values)

    def best_measured(self, count: int) -> Self:
        """The entries with the most expected clicks."""
        return self[np.sort(np.argsort(-self.expected, kind="stable")[:count])]

    @cached_property
    def group_numbers(self) -> Array:
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def log_lifts(self) -> Array:
        """Near log(clicks / expected) for a common value. The last factor undoes the prior's pull
        toward zero, which for a rare value leaves (clicks - expected) / expected."""
        smoothed = self.expected + PRIOR_CLICKS
        return np.log((self.clicks + PRIOR_CLICKS) / smoothed) * smoothed / self.expected

    @property
    def precisions(self) -> Array:
        return 1 / (1 / self.expected + UNEXPLAINED)


def count_lifts(log: Path, schema: Schema, column: str, times: range) -> tuple[Lifts, Lifts]:
    """The lifts among the rows at these times: of all values as one group, and within each slate
    that has enough clicks and several values. Expected clicks follow the row's position."""
    names = pq.read_schema(log).names

    def sql(name: str | None, otherwise: str = "NULL") -> str:
        return f"c{names.index(name)}" if name in names else otherwise  # no user's text in the SQL

    aliases = ", ".join(map(sql, names))
    shared = f"""
        WITH shown AS NOT MATERIALIZED (
            SELECT {sql(column)} AS value, {sql(SLATE)} AS slate, {sql(schema.position)} AS place,
                {sql(WEIGHT, "1")}::DOUBLE AS impressions, {sql(LABEL)} * impressions AS clicks
            FROM read_parquet({quoted_path(log)}, hive_partitioning = false) AS log({aliases})
            WHERE {sql(TIME)} >= {times.start} AND {sql(TIME)} < {times.stop} AND value IS NOT NULL
        ), rates AS (
            SELECT place, sum(clicks) / sum(impressions) AS rate FROM shown GROUP BY place
        ), rated AS NOT MATERIALIZED (
            SELECT value, slate, clicks, impressions * rate AS expected
            FROM shown JOIN rates ON shown.place IS NOT DISTINCT FROM rates.place WHERE rate > 0
        )"""
    overall = """
        SELECT value, 0::UBIGINT, sum(clicks), sum(expected)
        FROM rated GROUP BY value ORDER BY value"""
    within_slates = f""", telling AS (
            SELECT slate, sum(clicks) / sum(expected) AS lift FROM rated GROUP BY slate
            HAVING sum(clicks) >= {TELLING_CLICKS} AND min(value) < max(value)
        )
        SELECT value, hash(slate), sum(clicks), sum(expected * lift)
        FROM rated JOIN telling USING (slate) GROUP BY value, slate ORDER BY value, slate"""
    with compute.limited(1), connect() as database:  # with more threads, sums would vary
        return (
            Lifts.of(database.sql(shared + overall).to_arrow_table()),
            Lifts.of(database.sql(shared + within_slates).to_arrow_table()),
        )
