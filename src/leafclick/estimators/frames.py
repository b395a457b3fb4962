"""Frames with categorical columns, as the numeric matrix that trees read."""

from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from leafclick.schema import Array, InputError


@dataclass(frozen=True)
class FrameEncoder:
    """What training saw of a frame. Its text and `category` columns are categorical."""

    columns: pd.Index | None  # None for an array
    categories: dict[int, pd.Index]  # by the column's position; the most frequent first

    @classmethod
    def fit(cls, X: Any) -> Self:
        if not isinstance(X, pd.DataFrame):
            return cls(None, {})
        categories = {
            k: column.dropna().astype(object).value_counts().index
            for k, (_, column) in enumerate(X.items())
            if not _is_numeric(column)
        }
        return cls(X.columns, categories)

    def in_order(self, X: Any) -> Any:
        """A frame with the training frame's columns, in that frame's order."""
        named = isinstance(X, pd.DataFrame) and self.columns is not None and X.columns.is_unique
        return X[self.columns] if named and set(X.columns) == set(self.columns) else X  # type: ignore[arg-type]

    def transform(self, X: Any) -> Any:
        """Categories as codes. An unseen or missing one is NaN, and so aliases no other."""
        if not isinstance(X, pd.DataFrame):
            if not self.categories or sparse.issparse(X):
                return X
            X = pd.DataFrame(X if isinstance(X, np.ndarray) else np.asarray(X, object))
        X = X.copy(deep=False)
        for k, (name, column) in enumerate(X.items()):
            if k in self.categories:
                X.isetitem(k, _codes(name, column, self.categories[k]))
            elif not isinstance(column.dtype, np.dtype) or column.dtype == object:
                X.isetitem(k, _numbers(name, column))
        return X


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return _kinds(column.dropna()) <= {"numbers"}
    return pd.api.types.is_numeric_dtype(column)


def _numbers(name: object, column: pd.Series) -> Array:
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"Column {name!r} held numbers in training: {error}") from None


def _kinds(values: Any) -> set[str]:
    kinds = {(bool, np.bool_): "true or false", Number: "numbers", str: "text"}
    return {
        next((word for types, word in kinds.items() if issubclass(kind, types)), kind.__name__)  # type: ignore[arg-type]
        for kind in set(map(type, values))
    }


def _codes(name: object, column: pd.Series, known: pd.Index) -> Array:
    """Values of another type would all be unseen, and rounded ones would be other categories."""
    places, values = pd.factorize(column)
    trained, given = _kinds(known), _kinds(values)
    if trained and not given <= trained:
        raise InputError(
            f"Column {name!r} holds {' and '.join(sorted(given))}, and in training its categories "
            f"were {' and '.join(sorted(trained))}. Convert it to the type it had then."
        )
    if values.dtype.kind == "f" and pd.api.types.infer_dtype(known) == "integer":
        exact = 2 ** (np.finfo(values.to_numpy().dtype).nmant + 1)
        if (abs(values) >= exact).any():
            raise InputError(f"Column {name!r} holds ids that floats have rounded. Pass integers.")
    codes = np.append(known.get_indexer(values.astype(object)), -1)[places]
    return np.where(codes < 0, np.nan, codes).astype(np.float32)


def as_lightgbm_reads(X: Any, categories: list[list[Any]]) -> Array:
    """For a booster that LightGBM trained on `category` columns with these categories."""
    if sparse.issparse(X):
        raise InputError("Sparse input is not supported. Pass a dense array.")
    if not isinstance(X, pd.DataFrame):
        return np.asarray(X)
    coded = [k for k, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    if len(coded) != len(categories):
        raise InputError(f"The booster was trained on {len(categories)} `category` columns.")
    known = {k: pd.Index(values, object) for k, values in zip(coded, categories, strict=True)}
    X = FrameEncoder(X.columns, known).transform(X)
    return X.to_numpy(np.result_type(np.float32, *X.dtypes))
