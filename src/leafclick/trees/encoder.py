"""The leaf each row lands in, for every tree, without walking the trees.

Rows go through in blocks, in three steps that have no data-dependent branch:

1. Each value finds its *slot*: its category, or the gap it falls in among the thresholds.
2. A slot settles every test on its feature, so a table gives the answers, eight to a byte. One
   such byte for each row of the block is a *lane*.
3. Each tree's splits are replayed in growth order: "in this leaf, and the test failed? then move
   to the new leaf". That is a select on bytes, which the compiler turns into vector instructions.

The kernels share this file because numba's cache misses changes to a kernel in another one.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numba import uint64

from leafclick.compute import parallel_map
from leafclick.jit import njit
from leafclick.schema import Array, InputError
from leafclick.storage import chunks
from leafclick.trees.forest import ZERO, Test, TreeEnsemble

BLOCK = 512  # rows; a block's lanes stay in the second-level cache
TASK = 16 * BLOCK
FEW_ROWS = 16  # below this, a block costs more than it saves
MISSING, IS_ZERO, FIRST = 0, 1, 2  # the two special slots, then the ordinary ones


class Plan(NamedTuple):
    """A forest laid out for the kernels. Each `*_start` array cuts another one into runs."""

    columns: Array  # the features that some split tests
    categories: Array  # per feature: how many categories have a slot; 0 if it is numeric
    cuts: Array  # per numeric feature: sorted thresholds, padded to 2^k - 1 with infinity
    cut_start: Array
    lane_start: Array  # per feature: its lanes
    table: Array  # per lane: a byte for each slot, whose set bits are the failed tests
    table_start: Array
    split_start: Array  # per tree: its splits
    split_leaf: Array
    split_lane: Array
    split_bit: Array


class Encoder:
    """Leaf codes and scores for a forest. Codes equal LightGBM's `pred_leaf`."""

    def __init__(self, forest: TreeEnsemble) -> None:
        self.n_features, self.n_trees = forest.n_features, len(forest.trees)
        self.dtype = np.min_scalar_type(forest.widths.max() - 1)
        self.plan = _plan(forest, self.dtype)

    def encode(self, x: Array, out: Array | None = None) -> Array:
        """A (rows, trees) matrix of leaf numbers. It is column-major, and so must `out` be."""
        x = self._checked(x)
        codes = np.empty((self.n_trees, len(x)), self.dtype) if out is None else out.T
        parallel_map(
            lambda rows: _encode(self.plan, contiguous(x[rows]), codes, rows.start),
            chunks(len(x), TASK),
        )
        return codes.T

    def score(self, x: Array, weights: Array) -> Array:
        """For each row, the sum of the weights of its leaves."""
        x = self._checked(x)
        if len(x) < FEW_ROWS:
            return _score_singly(self.plan, contiguous(x), weights)
        if len(x) <= TASK:
            return _score(self.plan, contiguous(x), weights)
        parts = parallel_map(
            lambda rows: _score(self.plan, contiguous(x[rows]), weights), chunks(len(x), TASK)
        )
        return np.concatenate(parts)

    def _checked(self, x: Array) -> Array:
        if x.ndim != 2 or x.shape[1] != self.n_features:
            raise InputError(f"The trees expect {self.n_features} columns, not shape {x.shape}.")
        return x


def contiguous(x: Array) -> Array:
    """Float64 stays, and all else becomes float32, as in LightGBM."""
    if x.dtype == np.float32 and x.flags.c_contiguous and not x.flags.writeable:
        return x
    x = np.ascontiguousarray(x, np.float64 if x.dtype == np.float64 else np.float32).view()
    x.flags.writeable = False  # one compiled version then serves arrays and read-only maps
    return x


def _plan(forest: TreeEnsemble, dtype: np.dtype) -> Plan:
    splits = [split for tree in forest.trees for split in tree.splits]
    by_feature = defaultdict(list)
    for test in dict.fromkeys(split.test for split in splits):
        by_feature[test.feature].append(test)

    categories, cuts, lane_start = [], [], [0]
    tables: list[Array] = []
    place: dict[Test, int] = {}
    for tests in by_feature.values():
        numeric = tests[0].categories is None
        feature_cuts, left = _numeric_slots(tests) if numeric else _category_slots(tests)
        categories.append(0 if numeric else left.shape[1] - FIRST)
        cuts.append(feature_cuts)
        place |= {test: 8 * len(tables) + k for k, test in enumerate(tests)}
        tables.extend(np.packbits(~left, axis=0, bitorder="little"))
        lane_start.append(len(tables))

    lane, bit = np.divmod(np.array([place[split.test] for split in splits], np.uint64), 8)
    return Plan(
        columns=np.array(list(by_feature), np.uint64),
        categories=np.array(categories, np.uint64),
        cuts=np.concatenate([np.empty(0), *cuts]),
        cut_start=np.cumsum([0, *map(len, cuts)], dtype=np.uint64),
        lane_start=np.array(lane_start, np.uint64),
        table=np.concatenate([np.empty(0, np.uint8), *tables]),
        table_start=np.cumsum([0, *map(len, tables)], dtype=np.uint64),
        split_start=np.cumsum([0, *(forest.widths - 1)], dtype=np.uint64),
        split_leaf=np.array([split.leaf for split in splits], dtype),
        split_lane=lane,
        split_bit=(1 << bit).astype(np.uint8),
    )


def _numeric_slots(tests: list[Test]) -> tuple[Array, Array]:
    """The feature's cuts, and for each test and slot whether it goes left."""
    thresholds = [test.threshold for test in tests]
    cuts = np.array(sorted(set(thresholds)))
    special = [(test.missing_left, test.zero_left) for test in tests]
    gaps = np.arange(len(cuts) + 1) <= np.searchsorted(cuts, thresholds)[:, None]
    padding = np.full(2 ** len(cuts).bit_length() - 1 - len(cuts), np.inf)
    return np.concatenate([cuts, padding]), np.hstack([special, gaps])


def _category_slots(tests: list[Test]) -> tuple[Array, Array]:
    members = [np.array(test.categories, np.int64) for test in tests]
    left = np.zeros((len(tests), FIRST + 1 + max(m.max(initial=0) for m in members)), bool)
    for row, categories in zip(left, members, strict=True):
        row[FIRST + categories] = True
    return np.empty(0), left


@njit(cache=True, nogil=True, inline="always")
def _category_slot(value: float, categories: int) -> int | np.integer:
    return FIRST + int(value) if -1 < value < categories else MISSING


@njit(cache=True, nogil=True, inline="always")
def _numeric_slot(value: float, cuts_below: np.integer) -> int | np.integer:
    ordinary = IS_ZERO if abs(value) <= ZERO else FIRST + np.int64(cuts_below)
    return MISSING if np.isnan(value) else ordinary


@njit(cache=True, nogil=True)
def _fill_lanes(plan: Plan, x: Array, lanes: Array) -> None:
    """Steps 1 and 2 for one block."""
    n = len(x)
    values, slots = np.empty(n), np.empty(n, np.uint32)
    for f, column in enumerate(plan.columns):
        for i in range(n):
            values[i] = x[i, column]
        if plan.categories[f]:
            for i in range(n):
                slots[i] = _category_slot(values[i], plan.categories[f])
        else:
            _search(plan.cuts[plan.cut_start[f] : plan.cut_start[f + 1]], values, slots)
        for lane in range(plan.lane_start[f], plan.lane_start[f + 1]):
            table, answers = plan.table[plan.table_start[lane] :], lanes[lane]
            for i in range(n):
                answers[i] = table[slots[i]]


@njit(cache=True, nogil=True)
def _search(cuts: Array, values: Array, slots: Array) -> None:
    """A binary search for all rows in step, so that no row waits on its own last comparison."""
    slots[:] = 0
    step = (len(cuts) + 1) // 2
    while step:
        ahead = cuts[step - 1 :]
        for i in range(len(values)):
            slots[i] += step * (values[i] > ahead[slots[i]])
        step //= 2
    for i in range(len(values)):
        slots[i] = _numeric_slot(values[i], slots[i])


@njit(cache=True, nogil=True, inline="always")
def _replay(plan: Plan, tree: int, lanes: Array, leaves: Array) -> None:
    """Step 3 for one tree. It always covers a whole block, so the loop has a fixed length."""
    leaves[:] = 0
    first = plan.split_start[tree]
    for s in range(first, plan.split_start[tree + 1]):
        lane, bit = plan.split_lane[s], plan.split_bit[s]
        old, new = plan.split_leaf[s], leaves.dtype.type(s - first + uint64(1))
        for i in range(BLOCK):
            moves = (leaves[i] == old) & (lanes[lane, i] & bit != 0)
            leaves[i] = max(leaves[i], leaves.dtype.type(new * moves))


@njit(cache=True, nogil=True)
def _encode(plan: Plan, x: Array, codes: Array, offset: int) -> None:
    lanes = np.zeros((plan.lane_start[-1], BLOCK), np.uint8)
    leaves = np.empty(BLOCK, codes.dtype)
    for start in range(0, len(x), BLOCK):
        block = x[start : start + BLOCK]
        _fill_lanes(plan, block, lanes)
        for tree in range(len(codes)):
            _replay(plan, tree, lanes, leaves)
            out = codes[tree, offset + start :]
            for i in range(len(block)):
                out[i] = leaves[i]


@njit(cache=True, nogil=True)
def _score(plan: Plan, x: Array, weights: Array) -> Array:
    lanes = np.zeros((plan.lane_start[-1], BLOCK), np.uint8)
    leaves = np.empty(BLOCK, plan.split_leaf.dtype)
    scores = np.zeros(len(x))
    for start in range(0, len(x), BLOCK):
        out = scores[start : start + BLOCK]
        _fill_lanes(plan, x[start : start + BLOCK], lanes)
        for tree in range(len(plan.split_start) - 1):
            _replay(plan, tree, lanes, leaves)
            own = weights[plan.split_start[tree] + uint64(tree) :]
            for i in range(len(out)):
                out[i] += own[leaves[i]]
    return scores


@njit(cache=True, nogil=True)
def _score_singly(plan: Plan, x: Array, weights: Array) -> Array:
    """The same three steps and the same order of sums, for one row at a time."""
    answers = np.empty(plan.lane_start[-1], np.uint8)
    scores = np.zeros(len(x))
    for i in range(len(x)):
        for f, column in enumerate(plan.columns):
            value = np.float64(x[i, column])
            if plan.categories[f]:
                slot = _category_slot(value, plan.categories[f])
            else:
                cuts = plan.cuts[plan.cut_start[f] : plan.cut_start[f + 1]]
                slot = _numeric_slot(value, np.searchsorted(cuts, value))
            for lane in range(plan.lane_start[f], plan.lane_start[f + 1]):
                answers[lane] = plan.table[plan.table_start[lane] + uint64(slot)]
        for tree in range(len(plan.split_start) - 1):
            first, leaf = plan.split_start[tree], uint64(0)
            for s in range(first, plan.split_start[tree + 1]):
                failed = answers[plan.split_lane[s]] & plan.split_bit[s] != 0
                moves = uint64(failed & (leaf == plan.split_leaf[s]))
                leaf = max(leaf, moves * (s - first + uint64(1)))
            scores[i] += weights[first + uint64(tree) + leaf]
    return scores
