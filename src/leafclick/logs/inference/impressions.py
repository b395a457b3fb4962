"""The sample with a row for each item shown, whichever form the log has."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.inference.column import Column
from leafclick.logs.inference.content import vector_length
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch
from leafclick.schema import Array

_MOST_ITEMS = 400_000
_LONGEST_CELL, _LAST_VALUES = 500, 50  # characters, past which a list keeps only its last values


class Impressions(NamedTuple):
    columns: dict[str, Column]
    clicked: Array
    times: Array | None
    rate: float  # their share of the rows that were read


def flattened(
    pages: Impressions, rows: Batch, settings: dict[str, Any]
) -> tuple[Impressions, list[str]]:
    """For a log of lists: the flat form of its first pages, and the columns that differ by item."""
    columns, separators = pages.columns, settings["read"].list_separators
    sizes = lists.lengths(rows.read(settings["shown"], lists.as_lists, separators))
    count = int(np.searchsorted(np.cumsum(sizes), _MOST_ITEMS, "right"))
    items, parents = lists.categories(rows.raw(settings["shown"])[:count], separators)
    flat, per_item = {}, []
    for name, column in columns.items():
        texts = column.texts[:count]
        with suppress(values.BadValue):
            if name == settings["shown"] or lists.holds_lists(texts):
                flat[name] = Column(name, lists.aligned(texts, sizes[:count], separators))
                per_item.append(name)
        if name not in flat:
            flat[name] = Column(name, _shortened(Column(name, texts), separators).take(parents))
    chosen, chosen_rows = lists.categories(rows.raw(settings["label"])[:count], separators)
    pairs = set(zip(chosen_rows.tolist(), chosen.to_pylist(), strict=True))
    clicked = [pair in pairs for pair in zip(parents.tolist(), items.to_pylist(), strict=True)]
    times = None if pages.times is None else pages.times[parents]
    rate = pages.rate * count / len(rows)
    return Impressions(flat, np.array(clicked, bool), times, rate), per_item


def _shortened(column: Column, separators: str) -> pa.Array:
    """A page's list is copied for each of its items, and the end of a long one tells enough."""
    longest = pc.max(pc.binary_length(column.texts)).as_py() or 0
    with suppress(values.BadValue):
        if longest > _LONGEST_CELL and column.holds_lists and not vector_length(column):
            cells = column.texts.to_pylist()
            ends = [cell and lists.split_cell(cell, separators)[-_LAST_VALUES:] for cell in cells]
            return lists.as_text(pa.array(ends, pa.list_(pa.string())))
    return column.texts
