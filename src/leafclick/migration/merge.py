"""A three-way merge of YAML values: the common base, the new release's, and the user's."""

from dataclasses import dataclass
from typing import Any

ABSENT: Any = object()


@dataclass(frozen=True)
class Conflict:
    """Both sides changed this key. The user's value stays."""

    key: str
    new: Any


def merge(base: Any, new: Any, user: Any, key: str = "") -> tuple[Any, list[Conflict]]:
    """Apply the changes from `base` to `new` to the user's value.

    >>> merge({"a": 1, "deps": ["x"]}, {"a": 2, "deps": ["y"]}, {"a": 1, "deps": ["x", "mine"]})
    ({'a': 2, 'deps': ['y', 'mine']}, [])
    """
    if user in (base, new):
        return new, []
    if new == base:
        return user, []
    if all(isinstance(side, dict) for side in (base, new, user)):
        return _merge_mappings(base, new, user, key)
    if all(isinstance(side, list) for side in (base, new, user)):
        kept = [item for item in new if item in user or item not in base]
        return kept + [item for item in user if item not in base and item not in new], []
    return user, [Conflict(key, new)]


def _merge_mappings(base: dict, new: dict, user: dict, key: str) -> tuple[dict, list[Conflict]]:
    merged, conflicts = {}, []
    for name in _key_order(list(new), list(user)):
        sides = (side.get(name, ABSENT) for side in (base, new, user))
        value, found = merge(*sides, key=f"{key}.{name}".lstrip("."))  # type: ignore[misc]
        conflicts += found
        if value is not ABSENT:
            merged[name] = value
    return merged, conflicts


def _key_order(new: list, user: list) -> list:
    """The user's order, with each added key after the one that it follows in the new file."""
    order = list(user)
    for position, name in enumerate(new):
        if name not in order:
            order.insert(order.index(new[position - 1]) + 1 if position else 0, name)
    return order


def overlay(values: dict, changes: dict) -> dict:
    """`values`, with every leaf that `changes` has taken from there.

    >>> overlay({"trees": {"l2": 1, "new": 2}}, {"trees": {"l2": 30}})
    {'trees': {'l2': 30, 'new': 2}}
    """
    merged = dict(values)
    for name, change in changes.items():
        nested = isinstance(change, dict) and isinstance(values.get(name), dict)
        merged[name] = overlay(values[name], change) if nested else change
    return merged
