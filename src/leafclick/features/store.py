"""The state of each key over time, answering "what was it just before this moment?".

A store is a stack of *tiers*, as in a log-structured merge tree (O'Neil et al., 1996). Each tier
is a table of states, and a key's states in one are later than its states in the tiers below. Adding
states puts a tier on top, and tiers of like size are merged. No table ever changes, so a new store
shares the large tiers of the old one, and the cost of adding follows what is added.

A merge also drops the states that its `Limits` say will not be asked for again: all but each key's
last one before the horizon, and those of keys that have expired. So a store stays bounded, and its
answers are right only for moments from the horizon on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from leafclick.features.keys import MISSING
from leafclick.features.packed import PackedTable
from leafclick.features.states import NO_TIME, Limits, StateTable, merged
from leafclick.jit import njit
from leafclick.schema import Array

GROWTH = 4  # a tier is merged into the one below, unless that is over this many times its size
PART = 1 << 18  # about how many states `parts` merges at once
AT_THE_END = np.zeros(1)  # a `look_back` for the latest state alone


class Tier(NamedTuple):
    table: StateTable | PackedTable  # packed if it was loaded from a file
    until: float = np.inf  # its states from this time on have been taken back


class Draft(NamedTuple):
    """Room for the states that some rows give their keys, for a component to fill in.

    Row r's key in field f gets the state `table.states[targets[r, f]]`, or none if the target
    is -1. `table.states[target - 1]` is always that key's previous state, which may be blank.
    """

    table: StateTable
    targets: Array


@dataclass(frozen=True)
class StateStore:
    width: int  # of a state
    tiers: tuple[Tier, ...] = ()  # the oldest first

    def before(self, keys: Array, ends: Array, look_back: Array = AT_THE_END) -> Array:
        """The last state of `keys[r, f]` before the moment `ends[r] - look_back[b]`, as
        `result[r, f, b]`. It is blank if there is none: the time `NO_TIME`, and then zeros."""
        states = _blank_states(len(keys), keys.shape[1], len(look_back), self.width)
        for table, until in reversed(self.tiers):
            table.fill(states, keys, ends, look_back, until)
        return states

    def draft(self, keys: Array) -> Draft:
        """Begin to learn from rows in time order, which have these (rows, fields) keys."""
        distinct, key_numbers = number_keys(keys)
        starts, targets = _allot(key_numbers, len(distinct))
        states = np.empty((starts[-1], self.width))
        latest = self.before(distinct[:, None], np.full(len(distinct), np.inf))
        states[starts[:-1]] = latest[:, 0, 0]
        return Draft(StateTable(distinct, starts, states), targets)

    def including(self, draft: Draft, limits: Limits) -> Self:
        """A store with the states of a draft that has been filled in. The draft is used up."""
        new = draft.table
        new.states[new.starts[:-1], 0] = NO_TIME  # the previous states, which a merge now skips
        below = list(self.tiers)
        if not _is_due(below, new.size):  # merge with nothing, to be rid of those
            below.append(Tier(StateTable.empty(self.width)))
        while _is_due(below, new.size):
            table, until = below.pop()
            assert isinstance(table, StateTable)
            new = merged(table, until, new, limits)
        return type(self)(self.width, (*below, Tier(new)))

    def rewound(self, time: float) -> Self:
        """The store without its states from this time on."""
        tiers = (Tier(table, min(until, time)) for table, until in self.tiers)
        return type(self)(self.width, tuple(tiers))

    def parts(self, limits: Limits) -> Iterator[StateTable]:
        """All the tiers merged into one table, a range of keys at a time to bound the memory.
        Each part is a copy."""
        tiers = [tier for tier in self.tiers if tier.table.size]
        first = min((tier.table.key_range[0] for tier in tiers), default=0)
        stop = max((tier.table.key_range[1] for tier in tiers), default=0) + 1
        count = sum(tier.table.size for tier in tiers) // PART + 1
        bounds = [first + (stop - first) * part // count for part in range(count + 1)]
        for start, stop in pairwise(dict.fromkeys(bounds)):
            part = StateTable.empty(self.width)
            for table, until in reversed(tiers):
                if (earlier := table.between(start, stop - 1)).size:
                    part = merged(earlier, until, part, limits)
            yield part


def _is_due(tiers: Sequence[Tier], size: int) -> bool:
    """Whether to merge a tier of this size into the top one. Only saving merges packed tiers."""
    if not tiers or isinstance(tiers[-1].table, PackedTable):
        return False
    return tiers[-1].table.size <= GROWTH * size


def number_keys(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in ascending order, and each key's index among them; -1 if it is missing.

    >>> number_keys(np.array([[30, 10], [MISSING, 30]], np.uint64))[1].tolist()
    [[1, 0], [-1, 1]]
    """
    encoded = pa.array(keys.ravel()).dictionary_encode()  # by hashing, so fewer need sorting
    distinct, indices = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    if len(distinct) and distinct[0] == MISSING:
        distinct, indices = distinct[1:], indices - 1
    return distinct, indices[encoded.indices.to_numpy()].reshape(keys.shape)


@njit(cache=True, nogil=True)
def _allot(key_numbers: Array, key_count: int) -> tuple[Array, Array]:
    """A draft's starts and targets. A key has its previous state, then one for each of its rows."""
    sizes = np.ones(key_count, np.int64)
    for number in key_numbers.flat:
        if number >= 0:
            sizes[number] += 1
    starts = np.zeros(key_count + 1, np.int64)
    starts[1:] = np.cumsum(sizes)
    last_used, targets = starts.copy(), np.full(key_numbers.size, -1)
    for cell, number in enumerate(key_numbers.flat):
        if number >= 0:
            last_used[number] += 1
            targets[cell] = last_used[number]
    return starts, targets.reshape(key_numbers.shape)


@njit(cache=True, nogil=True)
def _blank_states(rows: int, fields: int, moments: int, width: int) -> Array:
    states = np.zeros((rows * fields * moments, width))
    states[:, 0] = NO_TIME
    return states.reshape((rows, fields, moments, width))
