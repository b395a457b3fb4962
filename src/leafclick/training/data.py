"""A featurized log on disk, with its split into training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self
from uuid import UUID, uuid4

import numpy as np

from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.features.feature import Feature
from leafclick.features.refresh import schedule
from leafclick.logs.datasets.split import Split
from leafclick.schema import Array, Refresh, Schema, microseconds
from leafclick.storage import create_array, read_json, write_json
from leafclick.training.growing import SharedBins
from leafclick.training.rows import Rows


@dataclass(frozen=True)
class TrainingData:
    """It travels to a Dask worker as its folder, which the worker opens once."""

    folder: Path
    rows: Rows
    schema: Schema
    split: Split
    max_rows: int | None = None  # what it was thinned to
    identity: UUID = field(default_factory=uuid4)  # the same folder may hold new data next time

    @classmethod
    def load(cls, folder: Path) -> Self:
        about = read_json(folder / "about.json")
        arrays: dict[str, Any] = {
            path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")
        }
        features = [Feature(**f | {"columns": tuple(f["columns"])}) for f in about["features"]]
        split = Split(**about["split"])
        rows = Rows(features, arrays.pop("matrix"), range(split.rows), **arrays)
        return cls(folder.resolve(), rows, Schema(**about["schema"]), split)

    @property
    def features(self) -> Sequence[Feature]:
        return self.rows.features

    @cached_property
    def train(self) -> Rows:
        return self.rows[self.split.train]

    @cached_property
    def validation(self) -> Rows:
        return self.rows[self.split.validation]

    @cached_property
    def test(self) -> Rows:
        return self.rows[self.split.test]

    @property
    def before_test(self) -> Rows:
        return self.rows[: self.split.test_start]

    def fitted_on(self, refit: bool) -> Rows:
        """The rows that the measured models learn from."""
        return self.before_test if refit else self.train

    @cached_property
    def bins(self) -> SharedBins:
        return SharedBins(self.before_test)

    @property
    def times(self) -> Array:
        assert self.rows.times is not None
        return self.rows.times

    @property
    def background_ctr(self) -> float:
        """The click rate of the training rows, before any sampling."""
        return self.train.click_rate

    def labels_known(self, part: slice, refresh: Refresh) -> Array:
        """For each row of `part`, how many of the log's first rows have given their labels to a
        model that is deployed at the part's start and then refreshed this often."""
        lag, times = microseconds(self.schema.lag), self.times[part]
        deployed_with = np.minimum(np.searchsorted(self.times, times - lag, "right"), part.start)
        refreshed_with = np.searchsorted(self.times, schedule(refresh, lag)(times))
        return np.maximum(deployed_with, refreshed_with)

    def bootstrap(self, config: EvaluationConfig, seed: int, rows: Rows | None = None) -> Bootstrap:
        """Resamples of the test rows, or of `rows`."""
        rows = self.test if rows is None else rows
        assert rows.users is not None and rows.times is not None
        return Bootstrap(
            *(rows.labels, rows.users, self.background_ctr, config.resamples, seed),
            weights=rows.weights,
            slates=rows.slates,
            days=config.days(rows.times, self.schema.timezone),
            aligned=config.folds > 1,
        )

    def thinned(self, rows: int) -> Self:
        """About that many rows at most, evenly spaced, in whole slates. History counts them all."""
        if self.split.rows <= rows:
            return self
        kept = _evenly_spaced(self.rows, rows)
        validation, test = np.searchsorted(
            kept, [self.split.validation_start, self.split.test_start]
        )
        split = Split(
            by=self.split.by, validation_start=validation, test_start=test, rows=len(kept)
        )
        return replace(self, rows=self.rows[kept], split=split, max_rows=rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.folder, self.max_rows, self.identity)


@lru_cache(maxsize=2)
def _reopen(folder: Path, max_rows: int | None, identity: UUID) -> TrainingData:
    data = TrainingData.load(folder)
    return data.thinned(max_rows) if max_rows else data


def _evenly_spaced(rows: Rows, count: int) -> Array:
    if rows.slates is None:
        return np.arange(count) * len(rows) // count
    slate = np.cumsum(np.r_[0, rows.slates[1:] != rows.slates[:-1]])
    return np.flatnonzero(slate * count // len(rows) != (slate - 1) * count // len(rows))


def create_arrays(
    folder: Path, features: Sequence[Feature], schema: Schema, split: Split
) -> dict[str, Path]:
    """The files of a `TrainingData`, for the caller to fill."""
    about = {
        "features": [asdict(feature) for feature in features],
        "schema": schema.model_dump(mode="json"),
        "split": split.model_dump(),
    }
    write_json(folder / "about.json", about)
    types = {"matrix": "f4", "labels": "i1", "times": "i8", "users": "u8"}
    types |= {"labels": "f8", "weights": "f8"} if schema.weighted else {}
    types |= {"slates": "u8"} if schema.slate else {}
    shapes = dict.fromkeys(types, (split.rows,)) | {"matrix": (split.rows, len(features))}
    files = {name: folder / f"{name}.npy" for name in types}
    for name, path in files.items():
        create_array(path, shapes[name], types[name])
    return files
