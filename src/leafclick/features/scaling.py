"""The normalization variants that prepare quantities for a linear model. Trees need none."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from leafclick.features.feature import Feature
from leafclick.schema import Array, Frozen

Variant = Literal["none", "minmax", "standard", "bins"]
BINS = 20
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
                outputs.append(np.where(missing, 0, 1 + np.searchsorted(how.edges, values)))
                continue
            scaled = (_curved(values, how.curve) - how.centre) / how.scale
            outputs.append(np.where(missing, how.fill, scaled))
            if how.flag_missing:
                outputs.append(missing)
        dtype = np.uint8 if self.variant == "bins" else np.float32
        return np.array(outputs, dtype).reshape(len(outputs), len(matrix)).T


def fit_scaler(training: Array, features: Sequence[Feature], variant: Variant) -> Scaler:
    """Fit on training rows. Columns that never vary there are left out."""
    sample = np.asfortranarray(training[:: len(training) // SAMPLE + 1])
    quantities = [j for j, feature in enumerate(features) if not feature.width]
    fitted = (_fit_column(j, sample[:, j], features[j], variant) for j in quantities)
    return Scaler(variant=variant, columns=tuple(column for column in fitted if column))


def _fit_column(j: int, values: Array, feature: Feature, variant: Variant) -> Scaled | None:
    present = values[~np.isnan(values)].astype(np.float64)
    flag = len(present) < len(values)
    if not len(present) or (np.ptp(present) == 0 and not flag):
        return None
    if variant == "bins":
        edges = np.quantile(present, np.arange(1, BINS) / BINS, method="lower")
        return Scaled(column=j, edges=np.unique(edges).tolist())
    if variant == "none":
        return Scaled(column=j, flag_missing=flag)
    curve = {"count": "log", "rate": "logit"}.get(feature.kind, "none")
    x = _curved(present, curve)
    centre, scale = (x.min(), np.ptp(x)) if variant == "minmax" else (x.mean(), x.std())
    scale = scale if np.ptp(x) else 1.0
    fill = (x.mean() - centre) / scale
    return Scaled(column=j, curve=curve, centre=centre, scale=scale, fill=fill, flag_missing=flag)


def _curved(values: Array, curve: str) -> Array:
    """Counts are heavy-tailed and may be negative; rates act on a linear model as log-odds."""
    if curve == "log":
        return np.sign(values) * np.log1p(np.abs(values))
    if curve == "logit":
        rate = np.clip(values, 1e-6, 1 - 1e-6)
        return np.log(rate / (1 - rate))
    return values
