"""Where the training, validation and test rows begin."""

import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.logs.datasets.split import SplitConfig, require_both_labels, split_by_time
from leafclick.schema import LABEL, TIME, Schema
from leafclick.stages import paths
from leafclick.storage import read_json, write_json


def main(settings: Config) -> None:
    table = pq.ParquetFile(paths.LOG).read([LABEL, TIME])
    timezone = Schema(**read_json(paths.SCHEMA)).timezone
    split = split_by_time(table[TIME].to_numpy(), timezone, settings.section("split", SplitConfig))
    require_both_labels(table[LABEL].to_numpy(), split)
    write_json(paths.SPLIT, split.model_dump())
