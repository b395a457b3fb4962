"""Which lists hold values of another column, as a user's reading history holds articles."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.leaks import find_leaks
from leafclick.logs.datasets.matches import Match, match_features
from leafclick.logs.datasets.roles.multi import COMMON_VALUES
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.roles import Guess
from leafclick.logs.io import lists, values
from leafclick.schema import Array

_LEAST_OVERLAP = 0.05  # the values that a column and a list share, over those that either has
_MOST_BYTES = 20_000_000  # of a column of lists, to go through
_IDS_AND_SPACES = r"^\S*\d\S*( \S*\d\S*)*$"


class ListGuess(NamedTuple):
    role: Guess  # of the list
    match: Match | None = None  # None if it gives the label away


def has_spaced_ids(column: Column) -> bool:
    """Such as `N12 N305`."""
    return column.share(" ") > 0.3 and column.share(_IDS_AND_SPACES) > 0.9


def guess_match(
    column: Column, guess: Guess, categories: list[Column], clicked: Array, separators: str
) -> ListGuess | None:
    """None unless the column's lists hold the values of one of `categories`, on some rows."""
    if (listed := _first_lists(column, separators)) is None:
        return None
    others = [category for category in categories if category is not column]
    if (category := _listed_category(listed, others)) is None:
        return None
    own = values.categories(category.texts[: len(listed)])
    is_listed, _, _, recency = match_features(own, listed)
    if len(is_listed.drop_null().unique()) < 2:
        return None
    if find_leaks(pa.table({"listed": is_listed, "recency": recency}), clicked[: len(listed)]):
        reason = (
            "may give the label away, so it is ignored: it seems to list the row's own "
            f"{category.name!r} once that is clicked. Log each list as it was before the impression"
        )
        return ListGuess(Guess("ignore", reason, warn=True))
    # As a multi column, a list of many different ids would tell only of the commonest.
    if guess.role != "multi" or len(category.distinct) > COMMON_VALUES:
        guess = Guess("ignore", f"lists of {category.name}, which matches looks in")
    return ListGuess(guess, Match(category.name, column.name))


def _first_lists(column: Column, separators: str) -> pa.Array | None:
    texts = column.texts[: column.rows_within(_MOST_BYTES)]
    with suppress(values.BadValue):
        items, rows = lists.categories(texts, separators)
        return lists.from_items(items, np.bincount(rows, minlength=len(texts)))
    return None


def _listed_category(listed: pa.Array, categories: list[Column]) -> Column | None:
    """The column whose values are most like the lists' items."""
    items = listed.flatten().drop_null().unique()

    def overlap(category: Column) -> float:
        own = values.categories(category.texts[: len(listed)]).drop_null().unique()
        both = pc.is_in(own, items).true_count
        return both / max(len(own) + len(items) - both, 1)

    best = max(categories, key=overlap, default=None)
    return best if best and overlap(best) >= _LEAST_OVERLAP else None
