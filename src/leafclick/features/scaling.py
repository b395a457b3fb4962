"""The normalization variants that prepare numeric features for a linear model. Trees need none."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from leafclick.features.feature import Feature
from leafclick.schema import Array, Frozen
from leafclick.storage import chunks

Variant = Literal["none", "minmax", "standard", "bins"]
BINS = 20
CURVES = {"count": "log", "rate": "logit"}
SAMPLE = 500_000  # training rows, evenly spaced, that a scaler is fitted on


class Scaled(Frozen, frozen=True):
    """How one column is treated."""

    column: int
    curve: Literal["none", "log", "logit"] = "none"
    centre: float = 0.0
    scale: float = 1.0
    fill: float = 0.0  # stands in for a missing value, after scaling
    flag_missing: bool = False
    edges: tuple[float, ...] = ()
    bounds: tuple[float, float] | None = None  # values are clipped to these, after the curve


class Scaler(Frozen, frozen=True):
    variant: Variant
    columns: tuple[Scaled, ...]

    @property
    def widths(self) -> Array | None:
        """The number of codes of each output, or None if the outputs are numbers."""
        if self.variant != "bins":
            return None
        return np.array([len(column.edges) + 2 for column in self.columns], int)

    def transform(self, matrix: Array) -> Array:
        """Bin codes (0 is missing), or scaled numbers with a flag beside those that go missing."""
        outputs = []
        for how in self.columns:
            values = np.ascontiguousarray(matrix[:, how.column], np.float64)
            missing = np.isnan(values)
            if self.variant == "bins":
                below = np.less.outer(how.edges, values)  # too few for a binary search to pay
                outputs.append(~missing + below.sum(axis=0, dtype=np.uint8))
                continue
            values = _curved(values, how.curve)
            values = np.clip(values, *how.bounds) if how.bounds else values
            scaled = (values - how.centre) / how.scale
            outputs.append(np.where(missing, how.fill, scaled))
            if how.flag_missing:
                outputs.append(missing)
        dtype = np.uint8 if self.variant == "bins" else np.float32
        return np.array(outputs, dtype).reshape(len(outputs), len(matrix)).T


def fit_scaler(
    training: Array, features: Sequence[Feature], variant: Variant, clip: bool = False
) -> Scaler:
    """Fit on training rows. Columns that never vary there are left out.

    With `clip`, values are held within the range of the training rows that are not outliers.
    """
    rows = training[:: len(training) // SAMPLE + 1]
    sample = np.empty(rows.shape, rows.dtype, order="F")
    for part in chunks(len(rows), 1024):  # which are transposed within the cache
        sample[part] = rows[part]
    numeric = [j for j, feature in enumerate(features) if not feature.width]
    fitted = (_fit_column(j, sample[:, j], features[j], variant, clip) for j in numeric)
    return Scaler(variant=variant, columns=tuple(column for column in fitted if column))


def _fit_column(
    j: int, values: Array, feature: Feature, variant: Variant, clip: bool
) -> Scaled | None:
    present = values[~np.isnan(values)].astype(np.float64)
    flag = len(present) < len(values)
    if not len(present) or (np.ptp(present) == 0 and not flag):
        return None
    if variant == "bins":
        edges = np.quantile(present, np.arange(1, BINS) / BINS, method="lower")
        return Scaled(column=j, edges=np.unique(edges).tolist())
    curve = "none" if variant == "none" else CURVES.get(feature.kind, "none")
    x = _curved(present, curve)
    bounds = _inlier_range(x) if clip else None
    how = {"column": j, "curve": curve, "flag_missing": flag, "bounds": bounds}
    if variant == "none":
        return Scaled(**how)
    x = np.clip(x, *bounds) if bounds else x
    centre, scale = (x.min(), np.ptp(x)) if variant == "minmax" else (x.mean(), x.std())
    scale = scale if np.ptp(x) else 1.0
    return Scaled(**how, centre=centre, scale=scale, fill=(x.mean() - centre) / scale)


def _inlier_range(x: Array) -> tuple[float, float]:
    """An outlier lies further beyond the 1st or 99th percentile than those are apart. In a column
    that is nearly always the same, the percentiles are those of its other values."""
    low, high = np.quantile(x, [0.01, 0.99], method="nearest")
    if low == high and (x != low).any():
        others = np.quantile(x[x != low], [0.01, 0.99], method="nearest")
        low, high = min(low, others[0]), max(high, others[1])
    inliers = x[(x >= 2 * low - high) & (x <= 2 * high - low)]
    return inliers.min(), inliers.max()


def _curved(values: Array, curve: str) -> Array:
    """Counts are heavy-tailed and may be negative; rates act on a linear model as log-odds."""
    if curve == "log":
        return np.sign(values) * np.log1p(np.abs(values))
    if curve == "logit":
        rate = np.clip(values, 1e-6, 1 - 1e-6)
        return np.log(rate / (1 - rate))
    return values
