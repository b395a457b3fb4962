"""Whether a row's value is in a list that the row has, such as the articles that its user read."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists, values
from leafclick.logs.io.options import Text
from leafclick.schema import Array, Role


class Match(NamedTuple):
    """An entry of a dataset file's `matches`."""

    column: Text
    listed: Text  # the column of lists, each with its most recent item last
    key: Text | None = None  # the side table's key that they list, if they do not list `column`

    @property
    def name(self) -> str:
        return f"{self.column} in {self.listed}"

    def features(self) -> dict[str, Role]:
        """Whether the value is listed; how many times; its share of the list; and its last place,
        counted from the end, so that the most recent item has 1."""
        name = self.name
        return {
            name: "numeric",
            f"{name}: times": "count",
            f"{name}: share": "numeric",
            f"{name}: recency": "count",
        }


def match_features(column: pa.Array, listed: pa.Array) -> list[pa.Array]:
    """The features of a `Match`. A list that rows share, as a dictionary, is gone through once.

    >>> found = match_features(pa.array(["a", "c"]), pa.array([["a", "a", "b", "b"], ["a"]]))
    >>> [feature.to_pylist() for feature in found]
    [[1.0, 0.0], [2.0, 0.0], [0.5, 0.0], [3.0, None]]
    """
    distinct_lists, list_of_row = shared(listed)
    items = values.plain(distinct_lists.flatten())
    encoded = values.plain(column).dictionary_encode()
    item_codes = pc.index_in(items, encoded.dictionary)
    # An item or a row is now a pair of a list and a code, written as one number.
    width, lengths = len(encoded.dictionary), lists.lengths(distinct_lists)
    places = pc.indices_nonzero(item_codes.is_valid()).to_numpy().astype(np.int64)
    item_pairs = lists.parents(distinct_lists)[places] * width + item_codes.drop_null().to_numpy()
    row_pairs = list_of_row * width + encoded.indices.fill_null(0).to_numpy()

    order = np.argsort(item_pairs, kind="stable")
    first, after_last = (
        np.searchsorted(item_pairs[order], row_pairs, side) for side in ("left", "right")
    )
    times = (after_last - first).astype(float)
    is_listed, recency = times > 0, np.full(len(times), np.nan)
    last_places = places[order[after_last[is_listed] - 1]]
    recency[is_listed] = np.cumsum(lengths)[list_of_row[is_listed]] - last_places
    share = times / np.maximum(lengths[list_of_row], 1)
    is_missing = encoded.is_null().to_numpy(zero_copy_only=False)
    features = is_listed.astype(float), times, share, recency
    return [pa.array(feature, mask=is_missing | np.isnan(feature)) for feature in features]


def shared(listed: pa.Array) -> tuple[pa.Array, Array]:
    """The lists of a column, without the copies of a shared one, and which each row has."""
    if not isinstance(listed, pa.DictionaryArray):
        return values.plain(listed), np.arange(len(listed))
    with_a_null = pa.concat_arrays([listed.dictionary, pa.nulls(1, listed.dictionary.type)])
    return with_a_null, listed.indices.cast(pa.int64()).fill_null(len(listed.dictionary)).to_numpy()
