"""Handing rows to LightGBM, which first sorts each feature's values into bins."""

import math
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leafclick import compute
from leafclick.features.feature import Feature
from leafclick.schema import Array
from leafclick.storage import chunks, scratch
from leafclick.training.rows import Rows
from leafclick.trees.boosting import BoostedForest, BoostingConfig, boost

Dataset = Any  # LightGBM's binned rows. It is slow to import, and most stages need none.
MIN_DATA_PER_GROUP = 100  # LightGBM's default, for the categories on one side of a split
MOST_SHARED = 2_000_000  # rows; each forest takes a copy of shared bins, which doubles their memory


class Candidate(NamedTuple):
    """A forest to grow."""

    settings: BoostingConfig
    visible: tuple[bool, ...]  # for each feature, whether the trees may split on it

    @property
    def binning(self) -> tuple[int | None, tuple[bool, ...]]:
        """Candidates that agree on this can share their binned rows."""
        return self.settings.max_bins, self.visible


def grow(
    train: Rows, validation: Rows | None, candidates: Sequence[Candidate], seed: int
) -> list[BoostedForest]:
    def params(candidate: Candidate) -> dict[str, Any]:
        return lightgbm_params(candidate.settings, seed, train, validation)

    def datasets(candidate: Candidate) -> list[Dataset]:
        parts = [train] if validation is None else [train, validation]
        # With no `max_bins`, each fit finds its own bins, as upgraded projects' results need.
        if candidate.settings.max_bins and train.bins and all(map(train.bins.holds, parts)):
            return [train.bins.of(rows, candidate) for rows in parts]
        first = binned(train, candidate.visible, params(candidate))
        others = [binned(rows, candidate.visible, params(candidate), first) for rows in parts[1:]]
        return [first, *others]

    def grown(candidate: Candidate) -> BoostedForest:
        training, *held_out = shared[candidate.binning]
        return boost(training, held_out, candidate.settings, params(candidate))

    distinct = {candidate.binning: candidate for candidate in candidates}
    shared = dict(zip(distinct, compute.parallel_map(datasets, distinct.values()), strict=True))
    return compute.parallel_map(grown, candidates, "forests")


def lightgbm_params(
    settings: BoostingConfig, seed: int, train: Rows, validation: Rows | None
) -> dict[str, Any]:
    params = {"objective": "binary"} | settings.lightgbm(seed, len(train))
    if any(feature.rising for feature in train.features):
        params["monotone_constraints"] = [int(feature.rising) for feature in train.features]
    if train.weights is None:
        return params
    if any((rows.labels % 1).any() for rows in (train, validation or train)):
        params["objective"] = "cross_entropy"  # `binary` takes any share above zero for a click
    # LightGBM's minimums count rows, and ours count the impressions that rows stand for.
    per_row = max(float(train.weights.mean()), 1.0)
    params["min_data_in_leaf"] = math.ceil(settings.min_rows_per_leaf / per_row)
    params["min_data_per_group"] = math.ceil(MIN_DATA_PER_GROUP / per_row)
    return params


def binned(
    rows: Rows, visible: Sequence[bool], params: dict[str, Any], like: Dataset | None = None
) -> Dataset:
    """The rows in bins of their own, or in those of `like`."""
    import lightgbm as lgb

    return lgb.Dataset(
        gathered(rows, visible),
        rows.labels,
        weight=rows.weights,
        init_score=rows.offsets,
        params=params,
        reference=like,
        **({} if like else columns(rows.features)),
    ).construct()


def gathered(rows: Rows, visible: Sequence[bool]) -> Array:
    """A copy of the rows. Hidden columns become constant, so every column keeps its position."""
    positions, hidden = rows.position_array, np.flatnonzero(np.logical_not(visible))
    out = scratch((len(rows), len(visible)), rows.source.dtype)
    for part in chunks(len(rows), 512):  # whose copies stay in the cache
        out[part] = rows.source[positions[part]]
        out[part, hidden] = 0
    return out


def columns(features: Sequence[Feature]) -> dict[str, Any]:
    """LightGBM refuses some characters in a name, and two names that are the same."""
    names = [f"f{j}_" + re.sub(r"\W+", "_", f.name)[:60] for j, f in enumerate(features)]
    categorical = [j for j, feature in enumerate(features) if feature.width]
    return {"feature_name": names, "categorical_feature": categorical}


class SharedBins:
    """Rows that are binned once, for all the forests that grow on samples of them."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._locks: dict[object, threading.Lock] = {}
        self._datasets: dict[object, Dataset] = {}

    def holds(self, sample: Rows) -> bool:
        if len(self._rows) > MOST_SHARED:
            return False
        return bool(np.isin(sample.position_array, self._rows.position_array, kind="table").all())

    def of(self, sample: Rows, candidate: Candidate) -> Dataset:
        """The sample's binned rows, with its own labels, weights and offsets."""
        numbers = np.searchsorted(self._rows.position_array, sample.position_array)
        with self._locks.setdefault(candidate.binning, threading.Lock()):
            if candidate.binning not in self._datasets:
                params = candidate.settings.lightgbm(seed=0, rows=len(self._rows))
                self._datasets[candidate.binning] = binned(self._rows, candidate.visible, params)
            subset = self._datasets[candidate.binning].subset(numbers.tolist()).construct()
        subset.set_field("label", np.asarray(sample.labels, np.float32))
        subset.set_field("weight", sample.weights)
        return subset.set_field("init_score", sample.offsets)
