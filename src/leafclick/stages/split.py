"""Where the training, validation and test rows begin."""

import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.logs.datasets.slates import slate_starts
from leafclick.logs.datasets.split import SplitConfig, require_both_labels, split_by_time
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Frozen, Schema
from leafclick.stages import paths
from leafclick.storage import read_json, write_json


class Params(Frozen, frozen=True):
    split: SplitConfig


def main(settings: Config) -> None:
    schema, log = Schema(**read_json(paths.SCHEMA)), pq.ParquetFile(paths.LOG)
    times, labels = (log.read([name])[name].to_numpy() for name in (TIME, LABEL))
    starts = slate_starts(log.read([SLATE])[SLATE]) if schema.slate else None
    split = split_by_time(times, schema.timezone, settings.parse(Params).split, starts)
    weights = log.read([WEIGHT])[WEIGHT].to_numpy() if schema.weighted else None
    require_both_labels(labels, split, weights)
    write_json(paths.SPLIT, split.model_dump())
