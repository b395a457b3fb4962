"""The input of the linear estimators: codes, or the sparse one-hot matrix that they stand for."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from leafclick.estimators.base import ClickClassifier
from leafclick.schema import Array, InputError

MAX_WEIGHTS = 100_000_000


class CodeClassifier(ClickClassifier):
    """Reads rows as codes, and the widths of their fields.

    A one-hot row is read as the numbers of its columns. These index one table of weights, so every
    field but the last is given the width 0.
    """

    _one_hot = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _validated(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        if reset:
            self._one_hot = sparse.issparse(X)
        return validate_data(self, X, y, reset=reset, accept_sparse=self._one_hot and "csr")

    def _training_codes(self, x: Any) -> tuple[Array, Array]:
        if self._one_hot:
            return _one_hot_codes(x)
        codes = _as_codes(x)
        return codes, _widths(codes)

    def _scoring_codes(self, X: Any, trained: Array) -> tuple[Array, Array]:
        """A code that was never trained on becomes its field's first unused one."""
        x = validate_data(self, X, reset=False, accept_sparse=self._one_hot and "csr")
        if self._one_hot:
            return _one_hot_codes(x)
        codes = _as_codes(x)
        if (codes.max(axis=0) > trained).any():
            codes = np.minimum(codes, trained).astype(np.uint32)
        return codes, np.maximum(trained, _widths(codes))


def _as_codes(x: Array) -> Array:
    if x.dtype.kind == "u":
        return x
    if x.min() < 0:
        raise InputError("Negative values in data: codes are whole numbers from 0.")
    if x.dtype.kind == "f" and (x != np.floor(x)).any():
        raise InputError("Codes are whole numbers. Use LeafEncoder.apply, or bin numeric features.")
    return x.astype(np.min_scalar_type(int(min(x.max(), 2**63))))


def _widths(codes: Array) -> Array:
    return _within_limit(codes.max(axis=0) + 1.0)


def _within_limit(widths: Array) -> Array:
    if widths.sum() > MAX_WEIGHTS:
        raise InputError(
            f"These codes need {widths.sum():,.0f} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Number each field's categories from 0, as OrdinalEncoder does."
        )
    return widths.astype(np.int64)


def _one_hot_codes(x: Any) -> tuple[Array, Array]:
    matrix = sparse.csr_array(x)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    if not counts[0] or (counts != counts[0]).any() or (matrix.data != 1).any():
        raise InputError(
            "A sparse matrix must be one-hot, with the same number of ones in every row, as from "
            "LeafEncoder. For other sparse input, use scikit-learn's LogisticRegression."
        )
    widths = np.r_[np.zeros(counts[0] - 1), matrix.shape[1]]
    return matrix.indices.reshape(-1, counts[0]), _within_limit(widths)


def by_field(columns: Array, width: int) -> tuple[Array, Array]:
    """One-hot column numbers as codes from 0 in each field, with the fields' widths."""
    starts = np.r_[0, columns.min(axis=0)[1:]]
    if (columns.max(axis=0)[:-1] >= starts[1:]).any():
        raise InputError(
            "A sparse matrix must be one-hot, with each field's columns next to each other. "
            "For other sparse input, use scikit-learn's LogisticRegression."
        )
    return _as_codes(columns - starts.astype(columns.dtype)), np.diff(np.r_[starts, width])
