"""Linear scorers of text and of vectors. A score estimates how much a value raises the logarithm
of the click rate, so 0.1 means about 10% more clicks. `training/scores.py` fits them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from leafclick.features import terms
from leafclick.jit import njit
from leafclick.logs.datasets.roles.scored import Scorer
from leafclick.schema import Array, InputError, Schema
from leafclick.storage import read_arrays

FORMAT = 1


@dataclass(frozen=True, eq=False)
class LinearScorer(ABC):
    """It takes values as the bytes that their role makes of them."""

    weights: Array  # float32; none if there was nothing to learn from
    bias: float = 0.0

    most_bytes: ClassVar[int]  # of the values that one fit learns from, which bounds its memory

    @classmethod
    def untaught(cls) -> Self:
        return cls(np.empty(0, np.float32))

    def __call__(self, values: Sequence[bytes]) -> Array:
        if not len(self.weights) or not values:
            return np.zeros(len(values))
        return self._sums(values) + self.bias

    @abstractmethod
    def _sums(self, values: Sequence[bytes]) -> Array:
        """`inputs(values) @ weights`, in which no row's sum depends on the other rows."""

    @staticmethod
    @abstractmethod
    def inputs(values: Sequence[bytes]) -> Any:
        """A dense or sparse matrix, with a row for each value and a column for each weight."""


class TextScorer(LinearScorer):
    most_bytes = 24_000_000  # about 75,000 headlines

    def _sums(self, values: Sequence[bytes]) -> Array:
        return terms.weighted_sums(*_characters(values), self.weights)

    @staticmethod
    def inputs(values: Sequence[bytes]) -> Any:
        from scipy.sparse import csr_array  # scoring needs no SciPy

        return csr_array(terms.term_matrix(*_characters(values)), (len(values), terms.SLOTS))


class VectorScorer(LinearScorer):
    most_bytes = 128_000_000  # about 83,000 vectors of 384 numbers

    def _sums(self, values: Sequence[bytes]) -> Array:
        return _dot_products(self.inputs(values), self.weights)

    @staticmethod
    def inputs(values: Sequence[bytes]) -> Any:
        return np.frombuffer(b"".join(values), np.float32).reshape(len(values), -1)


SCORERS: dict[str, type[LinearScorer]] = {"text": TextScorer, "vector": VectorScorer}


def _characters(texts: Sequence[bytes]) -> tuple[Array, Array]:
    starts = np.array([0, *accumulate(len(text) // 4 for text in texts)])
    return np.frombuffer(b"".join(texts), np.uint32), starts


@njit(cache=True, nogil=True)
def _dot_products(vectors: Array, weights: Array) -> Array:
    """BLAS would add in another order for a batch than for one row."""
    assert vectors.shape[1] == len(weights)
    sums = np.zeros(len(vectors))
    for row, vector in enumerate(vectors):
        for j, weight in enumerate(weights):
            sums[row] += np.float64(vector[j]) * weight
    return sums


def save_scorers(scorers: Iterable[Scorer], folder: Path) -> None:
    """They are in the order of `Schema.scored`."""
    for number, scorer in enumerate(scorers):
        assert isinstance(scorer, LinearScorer)
        weights, bias = scorer.weights, scorer.bias
        np.savez_compressed(_file(folder, number), format=FORMAT, weights=weights, bias=bias)


def load_scorers(schema: Schema, folder: Path) -> dict[str, LinearScorer]:
    scorers = {}
    for number, (name, role) in enumerate(schema.scored.items()):
        arrays = read_arrays(_file(folder, number))
        if arrays["format"] > FORMAT:
            raise InputError(f"{_file(folder, number)} is from a later leafclick. Upgrade it.")
        scorers[name] = SCORERS[role](arrays["weights"], float(arrays["bias"]))
    return scorers


def _file(folder: Path, number: int) -> Path:
    return folder / f"scorer{number}.npz"
