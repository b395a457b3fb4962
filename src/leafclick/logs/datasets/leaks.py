"""Columns that give the label away, because they were written after the click."""

import numpy as np
import pyarrow as pa

from leafclick.auc import auc
from leafclick.logs.io.values import plain
from leafclick.schema import Array

_BINS = 32
_TELLING_AUC = 0.95  # honest columns of public click logs stay under 0.75
_CERTAIN = 0.98
_MIN_ROWS = 10
_SEED = 0x1EAF  # not 0: labels simulated with the same seed would all fall in one half


def find_leaks(features: pa.Table, clicked: Array, aggregated: bool = False) -> dict[str, str]:
    """For each column that predicts the label too well to be honest, the evidence.

    In an aggregated log, any busy category has clicks on every row, so only numbers are tested.
    """
    names = [field.name for field in features.schema if not aggregated or field.type != pa.string()]
    if min(clicked.sum(), (~clicked).sum()) < _MIN_ROWS:
        return {}
    found = {name: _evidence(plain(features[name]), clicked) for name in names}
    return {name: evidence for name, evidence in found.items() if evidence}


def _evidence(column: pa.Array, clicked: Array) -> str | None:
    codes = _codes(column)
    for marked in (column.is_valid().to_numpy(zero_copy_only=False), codes != _commonest(codes)):
        if _implies_click(clicked[marked], clicked.mean()):
            return (
                f"{clicked[marked].mean():.0%} of the rows where it is set are clicks, "
                f"against {clicked[~marked].mean():.1%} of the others"
            )
    if (alone := _held_out_auc(codes, clicked)) >= _TELLING_AUC:
        return f"alone, it predicts the label with an AUC of {alone:.2f}"
    return None


def _codes(column: pa.Array) -> Array:
    """A small integer for each category or range of numbers. Missing has its own."""
    if pa.types.is_string(column.type):
        return column.dictionary_encode(null_encoding="encode").indices.to_numpy()
    numbers = column.to_numpy(zero_copy_only=False)
    edges = np.unique(np.sort(numbers)[:: max(1, len(numbers) // _BINS)])
    # A value on an edge gets its own code, which keeps the usual 0 apart from rare amounts.
    return np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")


def _commonest(codes: Array) -> int:
    return int(np.bincount(codes).argmax())


def _implies_click(clicked: Array, usual_rate: float) -> bool:
    """Like a conversion: nearly all of these rows are clicks, and too many to be chance."""
    by_chance = usual_rate ** int(clicked.sum())
    return usual_rate < 0.9 and by_chance < 1e-9 and bool(clicked.mean() >= _CERTAIN)


def _held_out_auc(codes: Array, clicked: Array) -> float:
    """Learn each code's click rate on half of the rows, and rank the other half by it."""
    size = codes.max() + 1
    half = np.random.default_rng(_SEED).random(len(codes)) < 0.5
    clicks, others = (np.bincount(codes[half & y], minlength=size) for y in (clicked, ~clicked))
    rate = (clicks + clicked.mean()) / (clicks + others + 1)
    return float(np.nan_to_num(auc(clicked[~half], rate[codes[~half]]), nan=0.5))
