"""How the columns were distributed when a model was trained, to tell later when one has drifted."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.schema import Array, Frozen, Schema

ROWS = 200_000  # the latest training rows that a profile describes
COMMON = 20  # categories that get a bin of their own,
COVERAGE = 0.8  # if they cover this share of the values. Ids come and go, which is no drift.


class Histogram(Frozen, frozen=True):
    """Bin 0 holds the missing values. Then come the categories and all others, or the ranges."""

    categories: tuple[str, ...] | None = None
    edges: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: pa.ChunkedArray, is_id: bool) -> Self:
        present = column.drop_null()
        if pa.types.is_floating(column.type):
            deciles = np.arange(1, 10) / 10
            edges = (
                np.quantile(present, deciles, method="lower") if len(present) and not is_id else []
            )
            bins = cls(edges=np.unique(edges).tolist())
        else:
            common = present.value_counts().sort("descending", by="counts")[:COMMON]
            covers = common.field("counts").to_numpy().sum() >= COVERAGE * len(present)
            bins = cls(
                categories=common.field("values").to_pylist() if covers and not is_id else ()
            )
        counts = np.bincount(bins.bins(column), minlength=bins.size)
        return bins.model_copy(update={"shares": tuple((counts / len(column)).round(6).tolist())})

    @property
    def size(self) -> int:
        return 2 + len(self.edges if self.categories is None else self.categories)

    def bins(self, column: pa.ChunkedArray) -> Array:
        if self.categories is None:
            places = np.searchsorted(self.edges, column.to_numpy())
        else:
            found = pc.index_in(column, pa.array(self.categories, pa.string()))
            places = found.fill_null(len(self.categories)).to_numpy()
        return np.where(column.is_null().to_numpy(), 0, 1 + places)

    def describe(self, place: int) -> str:
        if place == 0:
            return "missing"
        if self.categories is None and self.edges:
            limits = [f"above {edge:g}" for edge in self.edges[max(place - 2, 0) : place - 1]]
            limits += [f"at most {edge:g}" for edge in self.edges[place - 1 : place]]
            return " and ".join(limits)
        if not self.categories:
            return "present"
        return [*map(repr, self.categories), "a rare or new value"][place - 1]


class Profile(Frozen, frozen=True):
    click_rate: float  # of the training rows: the background of NE
    columns: dict[str, Histogram]
    effects: tuple[float, ...] = ()  # a typical row's: see `effect_parts.py`

    @classmethod
    def of(cls, rows: pa.Table, schema: Schema, click_rate: float) -> Self:
        ids = {
            schema.user,
            schema.item,
            *schema.scored,  # the scorer is refitted, so only missing values can be compared
            *(entity[0] for entity in schema.entities if len(entity) == 1),
        }
        columns = {name: Histogram.of(rows[name], name in ids) for name in schema.features}
        return cls(click_rate=click_rate, columns=columns)
