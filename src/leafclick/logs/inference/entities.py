"""Which columns are worth a history: ids that come back often enough to have one."""

from itertools import combinations
from typing import Any

import pyarrow as pa

from leafclick.logs.inference.column import Column

_USER = ["user|user_pseudo|uid|visitor|cookie|member|viewer", "customer|device|client"]
_ITEM = ["ad|item|creative|video|product|article|banner|offer|promotion", "ad_?group|campaign"]
_SESSION = ["(ga_)?session|visit"]
_CATEGORY = r"cat|cate|category|topic|section|genre|tag|brand"
_MAX_SINGLES, _MAX_PAIRS, _MAX_TASTES = 4, 3, 2
_MIN_VALUES = 8  # the model learns the rate of fewer values without a history
_MIN_ROWS_OF_A_TEXT = 20  # on average
_MIN_USERS = 200  # intervals resample users, so a wrong guess with few values would blur them


def guess_entities(
    categories: list[Column],
    texts: list[Column],
    sampled: float,
    shown: str | None,
    is_counted: bool,
) -> dict[str, Any]:
    """The `user`, `item` and `entities` of a dataset file. `is_counted` says that each row counts
    many impressions, and so is no one user's."""
    as_ids = [text for text in texts if _serves_as_an_id(text, categories)]
    by_size = sorted([*categories, *as_ids], key=lambda column: -len(column.distinct))
    recurring = [column for column in by_size if _recurs([column], sampled)]
    ids = [column for column in recurring if len(column.distinct) >= _MIN_VALUES]
    people = [column for column in recurring if column.counts.max() < 0.5 * column.counts.sum()]
    people = [column for column in people if column not in as_ids]
    user, item = _named(people, _USER), _named(recurring, _ITEM)
    item = next((column for column in categories if column.name == shown), item)
    unnamed = [] if is_counted else [c for c in ids if c is not item and c not in as_ids]
    user = user or next(filter(_could_be_users, unnamed), None)
    session = _named(ids, _SESSION)
    item = item or next((c for c in ids if c is not user and c is not session), None)
    ranked = {column.name: column for column in (user, item, *ids) if column}
    singles = list(ranked.values())[:_MAX_SINGLES]
    useful = [(user, item), (session, item), (user, _category(item, recurring))]
    candidates = {
        frozenset((a.name, b.name)): (a, b)
        for a, b in [*useful, *combinations(singles, 2)]
        if a and b and a is not b
    }
    pairs = [list(pair) for pair in candidates.values() if _is_new_pair(pair, sampled)]
    groups = [[column] for column in singles] + pairs[:_MAX_PAIRS]
    return {
        "user": user and user.name,
        "item": item and item.name,
        "entities": [[column.name for column in group] for group in groups],
    }


def guess_tastes(user: str, item: Column, lists: list[Column]) -> list[list[str]]:
    """Pairs of the user and a list that the item settles, such as its tags."""
    settled = [
        column
        for column in lists
        if len(column.items.unique()) > 2
        and _combinations([item, column]) <= 1.05 * len(item.distinct) + 1
    ]
    settled.sort(key=lambda column: not column.mentions(f"({_CATEGORY})s?"))
    return [[user, column.name] for column in settled[:_MAX_TASTES]]


def _serves_as_an_id(text: Column, categories: list[Column]) -> bool:
    """Whether whole texts recur, as queries do, and no id stands for them, as for titles."""
    if text.counts.mean() < _MIN_ROWS_OF_A_TEXT:
        return False
    alike = [c for c in categories if len(c.distinct) < 2 * len(text.distinct)]
    return not any(_combinations([c, text]) <= 1.05 * len(c.distinct) + 1 for c in alike)


def _named(columns: list[Column], patterns: list[str]) -> Column | None:
    named = (c for p in patterns for c in columns if c.is_named(rf"({p})(_?(id|key|hash))?"))
    return next((column for column in named if len(column.distinct) >= _MIN_VALUES), None)


def _category(item: Column | None, columns: list[Column]) -> Column | None:
    """A coarser column that the item settles. One named like a category comes first."""
    if item is None:
        return None
    items = len(item.distinct)
    settled = [
        column
        for column in columns
        if 2 < len(column.distinct) <= items / 2
        and _combinations([item, column]) <= 1.05 * items + 1
    ]
    return max(settled, key=lambda column: column.mentions(_CATEGORY), default=None)


def _could_be_users(column: Column) -> bool:
    return len(column.distinct) >= _MIN_USERS and column.counts.max() < 0.05 * column.counts.sum()


def _combinations(columns: list[Column]) -> int:
    table = pa.table({column.name: column.texts for column in columns})
    return len(table.group_by(table.column_names, use_threads=False).aggregate([]))


def _recurs(columns: list[Column], sampled: float) -> bool:
    return _combinations(columns) < len(columns[0].texts) * (1 - 0.05 * sampled)


def _is_new_pair(pair: tuple[Column, Column], sampled: float) -> bool:
    """A pair adds nothing when one of its columns settles the other, as an ad does its campaign."""
    alone = max(len(column.distinct) for column in pair)
    return _combinations(list(pair)) > 1.1 * alone + 1 and _recurs(list(pair), sampled)
