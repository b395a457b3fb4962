"""What text and vectors share: each value becomes one number, by a scorer that the model fits."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.schema import Array, Role
from leafclick.storage import chunks

# From values, each as the bytes that its role makes of it, to a float64 for each.
Scorer = Callable[[Sequence[bytes]], Array]
_AT_ONCE = 16_384  # rows, so that a large side table is never copied whole


def fingerprints(values: Sequence[bytes]) -> Array:
    """What stands in for the scores until a scorer is fitted: a hash that a float holds exactly."""
    digests = b"".join([hashlib.blake2b(value, digest_size=8).digest() for value in values])
    return (np.frombuffer(digests, "<u8") >> np.uint64(11)).astype(np.float64)


class ScoredRole(ColumnRole):
    @cached_property
    def score(self) -> str:
        """The feature's name."""
        return f"{self.name}: {self.dataset.columns[self.name]} score"

    def features(self) -> dict[str, Role]:
        return {self.score: "numeric"}

    @abstractmethod
    def as_bytes(self, column: pa.Array) -> tuple[list[bytes], Array]:
        """The values of what `read` gave; and for each row which of them it has, or -1."""

    def to_features(self, column: pa.Array) -> list[pa.Array]:
        if pa.types.is_floating(column.type):  # the scores that a side table has kept
            return [column]
        scores = np.empty(len(column))
        for rows in chunks(len(column), _AT_ONCE):
            values, which = self.as_bytes(column[rows])
            scores[rows] = np.append(self.dataset.scorer(self.score)(values), np.nan)[which]
        return [pa.array(scores, mask=np.isnan(scores))]

    def score_one(self, value: bytes) -> float:
        """For `read_cell`. An empty value is missing."""
        return self.dataset.scorer(self.score)([value])[0] if value else math.nan
