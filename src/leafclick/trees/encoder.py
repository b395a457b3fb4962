"""The leaf each row lands in, for every tree, without walking the trees.

Rows go through in blocks, in two steps that have no data-dependent branch:

1. Every distinct test is answered, eight to a byte. One such byte for each row of the block is a
   *lane*. Numbers are compared with eight thresholds, and categories are looked up in a table.
2. Each tree's splits are replayed in growth order: "in this leaf, and the test failed? then move
   to the new leaf". That is a select on bytes.

The compiler turns the comparisons and the selects into vector instructions.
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
ZERO32 = np.float32(ZERO)
MISSING, IS_ZERO, FIRST = 0, 1, 2  # a table's two special slots, then one for each category


class Layout(NamedTuple):
    """A forest laid out for the kernels. Each `*_start` array cuts another one into runs."""

    columns: Array  # the features that some split tests
    categories: Array  # per feature: how many categories have a slot; 0 if it is numeric
    lane_start: Array  # per feature: its lanes
    cuts: Array  # (lanes, 8): the thresholds of numeric tests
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
        self._for_float64 = layout = _lay_out(forest, self.dtype)
        self._for_float32 = layout._replace(cuts=_rounded_down(layout.cuts))

    def encode(self, x: Array, out: Array | None = None) -> Array:
        """A (rows, trees) matrix of leaf numbers. It is column-major, and so must `out` be."""
        layout = self._layout_for(x)
        codes = np.empty((self.n_trees, len(x)), self.dtype) if out is None else out.T
        parallel_map(
            lambda rows: _encode(layout, contiguous(x[rows]), codes, rows.start),
            chunks(len(x), TASK),
        )
        return codes.T

    def score(self, x: Array, weights: Array) -> Array:
        """For each row, the sum of the weights of its leaves."""
        layout = self._layout_for(x)
        if len(x) < FEW_ROWS:
            return _score_singly(layout, contiguous(x), weights)
        if len(x) <= TASK:
            return _score(layout, contiguous(x), weights)
        parts = parallel_map(
            lambda rows: _score(layout, contiguous(x[rows]), weights), chunks(len(x), TASK)
        )
        return np.concatenate(parts)

    def _layout_for(self, x: Array) -> Layout:
        if x.ndim != 2 or x.shape[1] != self.n_features:
            raise InputError(f"The trees expect {self.n_features} columns, not shape {x.shape}.")
        return self._for_float64 if x.dtype == np.float64 else self._for_float32


def contiguous(x: Array) -> Array:
    """Float64 stays, and all else becomes float32, as in LightGBM."""
    if x.dtype == np.float32 and x.flags.c_contiguous and not x.flags.writeable:
        return x
    x = np.ascontiguousarray(x, np.float64 if x.dtype == np.float64 else np.float32).view()
    x.setflags(write=False)  # one compiled version then serves arrays and read-only maps
    return x


def _lay_out(forest: TreeEnsemble, dtype: np.dtype) -> Layout:
    splits = [split for tree in forest.trees for split in tree.splits]
    by_feature = defaultdict(list)
    for test in dict.fromkeys(split.test for split in splits):
        by_feature[test.feature].append(test)

    categories, cuts, lane_start = [], [], [0]
    tables: list[Array] = []
    place: dict[Test, int] = {}
    for tests in by_feature.values():
        numeric = tests[0].categories is None
        left = _numeric_slots(tests) if numeric else _category_slots(tests)
        categories.append(left.shape[1] - FIRST)
        cuts += [test.threshold for test in tests] + [np.inf] * (-len(tests) % 8)
        place |= {test: 8 * len(tables) + k for k, test in enumerate(tests)}
        tables.extend(np.packbits(~left, axis=0, bitorder="little"))
        lane_start.append(len(tables))

    lane, bit = np.divmod(np.array([place[split.test] for split in splits], np.uint64), 8)
    return Layout(
        columns=np.array(list(by_feature), np.uint64),
        categories=np.array(categories, np.uint64),
        lane_start=np.array(lane_start, np.uint64),
        cuts=np.array(cuts).reshape(-1, 8),
        table=np.concatenate([np.empty(0, np.uint8), *tables]),
        table_start=np.cumsum([0, *map(len, tables)], dtype=np.uint64),
        split_start=np.cumsum([0, *(forest.widths - 1)], dtype=np.uint64),
        split_leaf=np.array([split.leaf for split in splits], dtype),
        split_lane=lane,
        split_bit=(1 << bit).astype(np.uint8),
    )


def _rounded_down(cuts: Array) -> Array:
    """The float32 thresholds that float32 values exceed exactly when they exceed these."""
    with np.errstate(over="ignore"):
        near = cuts.astype(np.float32)
        return np.where(near > cuts, np.nextafter(near, -np.inf), near)


def _numeric_slots(tests: list[Test]) -> Array:
    """For each test and slot, whether it goes left."""
    return np.array([(test.missing_left, test.zero_left) for test in tests])


def _category_slots(tests: list[Test]) -> Array:
    members = [np.array(test.categories, np.int64) for test in tests]
    left = np.zeros((len(tests), FIRST + 1 + max(m.max(initial=0) for m in members)), bool)
    for row, categories in zip(left, members, strict=True):
        row[FIRST + categories] = True
    return left


@njit(cache=True, nogil=True, inline="always")
def _category_slot(value: float, categories: int) -> int | np.integer:
    return FIRST + int(value) if -1 < value < categories else MISSING


@njit(cache=True, nogil=True, inline="always")
def _compared(
    value: float, cuts: Array, lane: int, if_missing: int, if_zero: int
) -> int | np.uint8:
    failed = np.uint8(0)  # kept a byte, or it would be computed in 64 bits
    for k in range(8):
        failed = np.uint8(failed | (value > cuts[lane, k]) << k)
    return if_missing if np.isnan(value) else if_zero if abs(value) <= ZERO32 else failed


@njit(cache=True, nogil=True)
def _fill_lanes(layout: Layout, x: Array, lanes: Array) -> None:
    """Step 1 for one block."""
    values, slots = np.empty(len(x), x.dtype), np.empty(len(x), np.uint32)
    cuts, table = layout.cuts, layout.table
    for f, column in enumerate(layout.columns):
        categories = layout.categories[f]
        for i in range(len(x)):
            values[i] = x[i, column]
        for i in range(len(x) if categories else 0):
            slots[i] = _category_slot(values[i], categories)
        for lane in range(layout.lane_start[f], layout.lane_start[f + 1]):
            start = layout.table_start[lane]
            if categories:
                for i in range(len(x)):
                    lanes[lane, i] = table[start + slots[i]]
            else:
                if_missing, if_zero = table[start], table[start + uint64(IS_ZERO)]
                for i in range(len(x)):
                    lanes[lane, i] = _compared(values[i], cuts, lane, if_missing, if_zero)


@njit(cache=True, nogil=True, inline="always")
def _replay(layout: Layout, tree: int, lanes: Array, leaves: Array) -> None:
    """Step 2 for one tree. It always covers a whole block, so the loop has a fixed length."""
    leaves[:] = 0
    first = layout.split_start[tree]
    for s in range(first, layout.split_start[tree + 1]):
        lane, bit = layout.split_lane[s], layout.split_bit[s]
        old, new = layout.split_leaf[s], leaves.dtype.type(s - first + uint64(1))
        for i in range(BLOCK):
            moves = (leaves[i] == old) & (lanes[lane, i] & bit != 0)
            leaves[i] = max(leaves[i], leaves.dtype.type(new * moves))


@njit(cache=True, nogil=True)
def _encode(layout: Layout, x: Array, codes: Array, offset: int) -> None:
    lanes = np.zeros((layout.lane_start[-1], BLOCK), np.uint8)
    leaves = np.empty(BLOCK, codes.dtype)
    for start in range(0, len(x), BLOCK):
        block = x[start : start + BLOCK]
        _fill_lanes(layout, block, lanes)
        for tree in range(len(codes)):
            _replay(layout, tree, lanes, leaves)
            out = codes[tree, offset + start :]
            for i in range(len(block)):
                out[i] = leaves[i]


@njit(cache=True, nogil=True)
def _score(layout: Layout, x: Array, weights: Array) -> Array:
    lanes = np.zeros((layout.lane_start[-1], BLOCK), np.uint8)
    leaves = np.empty(BLOCK, layout.split_leaf.dtype)
    scores = np.zeros(len(x))
    for start in range(0, len(x), BLOCK):
        out = scores[start : start + BLOCK]
        _fill_lanes(layout, x[start : start + BLOCK], lanes)
        for tree in range(len(layout.split_start) - 1):
            _replay(layout, tree, lanes, leaves)
            own = weights[layout.split_start[tree] + uint64(tree) :]
            for i in range(len(out)):
                out[i] += own[leaves[i]]
    return scores


@njit(cache=True, nogil=True)
def _score_singly(layout: Layout, x: Array, weights: Array) -> Array:
    """The same two steps and the same order of sums, for one row at a time."""
    answers = np.empty(layout.lane_start[-1], np.uint8)
    scores, cuts, table = np.zeros(len(x)), layout.cuts, layout.table
    for i in range(len(x)):
        for f, column in enumerate(layout.columns):
            value, categories = x[i, column], layout.categories[f]
            for lane in range(layout.lane_start[f], layout.lane_start[f + 1]):
                start = layout.table_start[lane]
                if categories:
                    answers[lane] = table[start + uint64(_category_slot(value, categories))]
                else:
                    if_missing, if_zero = table[start], table[start + uint64(IS_ZERO)]
                    answers[lane] = _compared(value, cuts, lane, if_missing, if_zero)
        for tree in range(len(layout.split_start) - 1):
            first, leaf = layout.split_start[tree], uint64(0)
            for s in range(first, layout.split_start[tree + 1]):
                failed = answers[layout.split_lane[s]] & layout.split_bit[s] != 0
                moves = uint64(failed & (leaf == layout.split_leaf[s]))
                leaf = max(leaf, moves * (s - first + uint64(1)))
            scores[i] += weights[first + uint64(tree) + leaf]
    return scores
