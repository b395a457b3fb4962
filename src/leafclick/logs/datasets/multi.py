"""A column of several values, such as tags, as a bounded number of ordinary features."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists
from leafclick.schema import Role

COMMON_VALUES = 32  # how many get a feature of their own, unless the dataset file lists them


def roles(name: str, common: Sequence[str]) -> dict[str, Role]:
    """Whether each common value is there, how many values there are, and one of the others."""
    indicators: dict[str, Role] = {f"{name}={value}": "numeric" for value in common}
    return indicators | {f"{name}#count": "count", f"{name}#other": "categorical"}


def features(name: str, cells: pa.Array, common: Sequence[str]) -> dict[str, pa.Array]:
    """The columns that `roles` names. The order of a cell's values, and repeats, change nothing.

    >>> found = features("tags", pa.array([["z", "a", "y"], None]), ["a"])
    >>> pa.table(found).to_pydict()
    {'tags=a': [1.0, 0.0], 'tags#count': [3.0, 0.0], 'tags#other': ['y', None]}
    """
    pairs = pa.table({"row": lists.parents(cells), "value": cells.flatten()}).drop_null()
    pairs = pairs.group_by(["row", "value"], use_threads=False).aggregate([])
    rows = pairs["row"].to_numpy()
    places = pc.index_in(pairs["value"], pa.array(common, pa.string())).fill_null(-1).to_numpy()
    present = np.zeros((len(common) + 1, len(cells)))
    present[places, rows] = 1
    others = (
        pairs.filter(places < 0).group_by("row", use_threads=False).aggregate([("value", "min")])
    )
    other = others["value_min"].take(pc.index_in(np.arange(len(cells)), others["row"]))
    counts = np.bincount(rows, minlength=len(cells)).astype(float)
    return dict(
        zip(
            roles(name, common),
            [*map(pa.array, present[:-1]), pa.array(counts), other],
            strict=True,
        )
    )


def common_values(cells: pa.Array) -> tuple[str, ...]:
    counts = pa.table(cells.flatten().drop_null().value_counts().flatten(), ["value", "count"])
    ranked = counts.sort_by([("count", "descending"), ("value", "ascending")])
    return tuple(ranked["value"][:COMMON_VALUES].to_pylist())
