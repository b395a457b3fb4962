"""A log as the features stage leaves it: memory-mapped arrays with one entry per row."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.features.feature import Feature
from leafclick.logs.datasets.split import Split
from leafclick.model.task import Task
from leafclick.sampling import SamplingConfig
from leafclick.schema import Array, Schema
from leafclick.storage import read_json, take, write_json

ARRAYS = ("matrix", "labels", "times", "users")


@dataclass(frozen=True)
class Prepared:
    matrix: Array
    labels: Array
    times: Array
    users: Array  # keys; zero where the user is unknown
    features: Sequence[Feature]
    schema: Schema
    split: Split

    @classmethod
    def allocate(
        cls, folder: Path, features: Sequence[Feature], schema: Schema, split: Split
    ) -> "Prepared":
        """Create the files, for the caller to fill."""
        about = {
            "features": [asdict(feature) for feature in features],
            "schema": schema.model_dump(mode="json"),
            "split": split.model_dump(),
        }
        write_json(folder / "about.json", about)
        shapes = [(split.rows, len(features)), *[(split.rows,)] * 3]
        arrays = (
            np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape)
            for name, dtype, shape in zip(ARRAYS, ("f4", "i1", "i8", "u8"), shapes, strict=True)
        )
        return cls(
            **dict(zip(ARRAYS, arrays, strict=True)), features=features, schema=schema, split=split
        )

    @classmethod
    def load(cls, folder: Path) -> "Prepared":
        about = read_json(folder / "about.json")
        return cls(
            **{name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ARRAYS},
            features=[Feature(**f | {"columns": tuple(f["columns"])}) for f in about["features"]],
            schema=Schema(**about["schema"]),
            split=Split(**about["split"]),
        )

    @property
    def background_ctr(self) -> float:
        """The click rate of the training rows, before any sampling."""
        return float(self.labels[self.split.train].mean())

    @property
    def test_matrix(self) -> Array:
        return self.matrix[self.split.test]

    def task(
        self, sampling: SamplingConfig, seed: int, parts: tuple[slice, slice] | None = None
    ) -> Task:
        parts = parts or (self.split.train, self.split.validation)
        return Task.sampled(self.matrix, self.labels, self.features, parts, sampling, seed)

    def bootstrap(self, resamples: int, seed: int) -> Bootstrap:
        test = self.split.test
        return Bootstrap(self.labels[test], self.users[test], self.background_ctr, resamples, seed)

    def thinned(self, rows: int) -> "Prepared":
        """At most that many rows, evenly spaced. Their history still counts every row."""
        if self.split.rows <= rows:
            return self
        kept = np.arange(rows) * self.split.rows // rows
        starts = np.searchsorted(kept, [self.split.validation_start, self.split.test_start])
        return replace(
            self,
            matrix=take(self.matrix, kept),
            labels=self.labels[kept],
            times=self.times[kept],
            users=self.users[kept],
            split=Split(
                by=self.split.by, validation_start=starts[0], test_start=starts[1], rows=rows
            ),
        )
