import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from projects import leafclick

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest


@pytest.fixture
def save(tmp_path):
    """Write a frame in the format that the name's suffix says."""

    def save(frame, name="log.csv"):
        path, frame = tmp_path / name, pd.DataFrame(frame)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            frame.to_parquet(path, index=False)
        elif path.suffix == ".jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            frame.to_csv(path, index=False)
        return path

    return save


@pytest.fixture
def ingested(tmp_path):
    """The typed log of a dataset, or of a path with a dataset file's keys; and its summary."""

    def ingested(source, **keys):
        dataset = source if isinstance(source, Dataset) else Dataset(files=[source], **keys)
        summary = ingest(dataset, tmp_path / ".typed" / "log.parquet")
        return pq.read_table(tmp_path / ".typed" / "log.parquet"), summary

    return ingested


@pytest.fixture
def inspected():
    return lambda *arguments: json.loads(leafclick("inspect", *arguments, "--json"))
