"""The saved model: one folder with all that is needed to score raw rows. It holds no pickle."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import typed_batches, typed_frame
from leafclick.model.predictor import Predictor
from leafclick.schema import SECOND, TIME, Array, InputError
from leafclick.storage import atomic, digest, read_json, write_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
MANIFEST = "model.json"
# Saved counters learn nothing new. If their windows kept sliding they would empty, which no
# training row looked like, so they slide this long past the lag and then stand still.
SLIDE = 600 * SECOND


@dataclass(frozen=True)
class Model:
    """Scores raw rows. Its public parts are `predict_proba`, `features` and `as_of`."""

    dataset: Dataset
    side_tables: Sequence[pa.Table]
    featurizer: Featurizer
    predictor: Predictor

    @property
    def as_of(self) -> datetime | None:
        """The time of the history counters; None if the log had no clock."""
        since_1970 = timedelta(microseconds=self.featurizer.history.as_of)
        return datetime(1970, 1, 1, tzinfo=UTC) + since_1970 if self.dataset.time else None

    def predict_proba(self, frame: "pd.DataFrame") -> Array:
        """For each row, the probabilities of no click and of a click."""
        p = self.predictor.probabilities(self.features(frame))
        return np.column_stack([1 - p, p])

    def features(self, frame: "pd.DataFrame") -> Array:
        """The matrix that the forest reads, and so the input of an exported LightGBM file."""
        return self._matrix(typed_frame(frame, self.dataset, self.side_tables))

    def predict_file(self, path: Path) -> Iterator[Array]:
        for table in typed_batches(path, self.dataset, self.side_tables):
            yield self.predictor.probabilities(self._matrix(table))

    def _matrix(self, table: pa.Table) -> Array:
        history = self.featurizer.history
        times = table[TIME].to_numpy() if self.as_of else np.full(len(table), history.as_of)
        if history.schema.entities and (times < history.as_of).any():
            warnings.warn(
                f"Some rows are older than the model's counters ({self.as_of}), which have seen "
                "their labels. Their scores will look better than they are.",
                stacklevel=4,
            )
        return self.featurizer.transform(table, history_times(history, times))


def history_times(history: History, times: Array) -> Array:
    """The moments at which to read counters that have stopped counting."""
    return np.clip(times, history.as_of, history.as_of + history.lag + SLIDE)


def save_model(model: Model, folder: Path) -> None:
    """Write the folder whole, or not at all."""
    with atomic(folder) as draft:
        model.featurizer.save(draft)
        model.predictor.save(draft)
        for k, table in enumerate(model.side_tables):
            pq.write_table(table, draft / f"side{k}.parquet")
        write_json(draft / "dataset.json", _portable(model.dataset))
        files = {path.name: digest(path) for path in sorted(draft.iterdir())}
        write_json(draft / MANIFEST, {"format": FORMAT, "sha256": files})


def _portable(dataset: Dataset) -> dict[str, object]:
    """The dataset's file, with no trace of the folders it was read from."""
    values = dataset.model_dump(mode="json")
    values["files"] = [Path(file).name for file in dataset.files]
    for side in values["side_tables"]:
        side["file"] = Path(side["file"]).name
    return values


def load_model(path: str | PathLike[str]) -> Model:
    """Open a model folder, such as the pipeline's `artifacts/model`."""
    folder = Path(path).resolve()  # a link to the newest model may move while we read
    _verify(folder)
    dataset = Dataset(**read_json(folder / "dataset.json"))
    sides = [pq.read_table(folder / f"side{k}.parquet") for k in range(len(dataset.side_tables))]
    featurizer = Featurizer.load(folder)
    return Model(dataset, sides, featurizer, Predictor.load(folder, featurizer.features))


def _verify(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a leafclick model: it has no {MANIFEST}. "
            "The pipeline saves one in artifacts/model."
        )
    remedy = "Copy the model again, or restore it with `dvc checkout`."
    try:
        manifest = read_json(folder / MANIFEST)
        newer = manifest["format"] > FORMAT
        files = {} if newer else dict(manifest["sha256"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST} is damaged. {remedy}") from None
    if newer:
        raise InputError(
            f"{folder} has model format {manifest['format']}, and this leafclick reads formats "
            f"up to {FORMAT}. Upgrade leafclick."
        )
    for name, expected in files.items():
        if not (folder / name).is_file() or digest(folder / name) != expected:
            raise InputError(f"{folder / name} is missing or damaged. {remedy}")
