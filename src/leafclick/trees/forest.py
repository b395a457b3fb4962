"""A fitted forest as plain arrays, read from LightGBM's text format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from leafclick.schema import Array, InputError

ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as zero
_TREE = re.compile(r"^Tree=\d+\n(?:.+\n)+", re.MULTILINE)


class Test(NamedTuple):
    """The question a split asks of one feature."""

    feature: int
    categories: tuple[int, ...] | None  # the categories that go left; None for a numeric test
    threshold: float = 0.0  # a number goes left when it is at most this
    zero_left: bool = False
    missing_left: bool = False
    saw_missing: bool = False  # whether training rows had missing values; if not, those count as 0


class Split(NamedTuple):
    """Rows in `leaf` that fail `test` move to a new leaf: split k of a tree makes leaf k + 1."""

    leaf: int
    test: Test
    gain: float


class Tree(NamedTuple):
    splits: list[Split]  # in the order they were grown
    values: Array

    def totals(self, in_leaves: Array) -> Array:
        """For each split, the sum of a quantity over the leaves below it."""
        below, totals = in_leaves.copy(), np.empty_like(in_leaves[1:])
        for k, split in reversed(list(enumerate(self.splits))):
            below[split.leaf] += below[k + 1]
            totals[k] = below[split.leaf]
        return totals

    def paths(self) -> list[list[tuple[Test, bool]]]:
        """The tests on the way to each split and then to each leaf, and whether a row goes left."""
        to_splits = []
        to_leaves: list[list[tuple[Test, bool]]] = [[]]
        for split in self.splits:
            to_splits.append(path := to_leaves[split.leaf])
            to_leaves[split.leaf] = [*path, (split.test, True)]
            to_leaves.append([*path, (split.test, False)])
        return to_splits + to_leaves


@dataclass(frozen=True)
class TreeEnsemble:
    text: str

    @cached_property
    def trees(self) -> list[Tree]:
        return [_read_tree(block) for block in _TREE.findall(self.text)]

    @cached_property
    def n_features(self) -> int:
        return int(re.findall(r"^max_feature_idx=(\d+)", self.text, re.MULTILINE)[0]) + 1

    @cached_property
    def widths(self) -> Array:
        """The number of leaves of each tree."""
        return np.array([len(tree.values) for tree in self.trees])

    @cached_property
    def values(self) -> Array:
        """The boosted value of every leaf, tree after tree."""
        return np.concatenate([tree.values for tree in self.trees])

    def gains(self) -> Array:
        """Each feature's total split gain: the paper's boosting feature importance."""
        total = np.zeros(self.n_features)
        for tree in self.trees:
            for split in tree.splits:
                total[split.test.feature] += split.gain
        return total

    def with_values(self, values: Array) -> "TreeEnsemble":
        """The same trees with other leaf values, as a file that LightGBM reads."""
        return self._with_field("leaf_value", self.by_tree(values))

    def with_counts(self, counts: Array) -> "TreeEnsemble":
        """The same trees with other numbers of rows in their leaves, and so in their splits."""
        in_leaves = self.by_tree(counts)
        in_splits = [tree.totals(own) for tree, own in zip(self.trees, in_leaves, strict=True)]
        return self._with_field("leaf_count", in_leaves)._with_field("internal_count", in_splits)

    def by_tree(self, values: Array) -> list[Array]:
        """Values for every leaf, as an array for each tree."""
        return np.split(values, np.cumsum(self.widths)[:-1])

    def _with_field(self, name: str, by_tree: Sequence[Array]) -> "TreeEnsemble":
        lines = (f"{name}=" + " ".join(map(repr, values.tolist())) for values in by_tree)
        return _edited(re.sub(f"(?m)^{name}=.*", lambda _: next(lines), self.text))

    def first(self, trees: int) -> "TreeEnsemble":
        """The forest as it was after that many rounds."""
        ends = [block.end() for block in _TREE.finditer(self.text)]
        return _edited(self.text[: ends[:trees][-1]] + self.text[ends[-1] :])


def joined(forests: Sequence[TreeEnsemble]) -> TreeEnsemble:
    """The trees of forests that read the same columns, one forest after another."""
    blocks = [
        block.partition("\n")[2] for forest in forests for block in _TREE.findall(forest.text)
    ]
    trees = "\n\n".join(f"Tree={k}\n{block}" for k, block in enumerate(blocks))
    text, own = forests[0].text, list(_TREE.finditer(forests[0].text))
    return _edited(text[: own[0].start()] + trees + text[own[-1].end() :])


def _edited(text: str) -> TreeEnsemble:
    """Readers find each tree by the sizes in the header, which count two blank lines after it."""
    sizes = " ".join(str(len(block) + 2) for block in _TREE.findall(text))
    return TreeEnsemble(re.sub(r"(?m)^tree_sizes=.*", f"tree_sizes={sizes}", text))


def _read_tree(block: str) -> Tree:
    fields = dict(line.split("=") for line in block.splitlines())
    if fields.get("is_linear") == "1":
        raise InputError("Linear trees are not supported. Train with linear_tree off.")
    left = list(map(int, fields.get("left_child", "").split()))
    names = "split_feature", "decision_type", "threshold", "split_gain"
    nodes = zip(left, *(fields.get(name, "").split() for name in names), strict=True)
    bounds, words = (fields.get(name, "").split() for name in ("cat_boundaries", "cat_threshold"))
    splits = []
    for child, feature, kind, threshold, gain in nodes:
        while child >= 0:  # a leaf keeps its number when it splits, on the left side
            child = left[child]
        if int(kind) & 1:
            start, stop = map(int, bounds[int(threshold) : int(threshold) + 2])
            test = Test(int(feature), _categories(words[start:stop]))
        else:
            test = _numeric_test(feature, kind, threshold)
        splits.append(Split(~child, test, float(gain)))
    return Tree(splits, np.array(list(map(float, fields["leaf_value"].split()))))


def _categories(words: list[str]) -> tuple[int, ...]:
    bits = np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little")
    return tuple(bits.nonzero()[0].tolist())


@lru_cache(maxsize=1 << 14)  # trees ask the same questions again and again
def _numeric_test(feature: str, kind: str, written: str) -> Test:
    threshold, default_left = float(written), bool(int(kind) & 2)
    missing = ("none", "zero", "nan")[int(kind) >> 2 & 3]
    zero_left = default_left if missing == "zero" else threshold >= 0
    missing_left = default_left if missing == "nan" else zero_left
    return Test(int(feature), None, threshold, zero_left, missing_left, missing == "nan")
