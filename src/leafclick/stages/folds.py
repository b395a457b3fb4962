"""The earlier test periods. Each is a prefix of the log, which the training stages run on anew."""

import logging
from contextlib import chdir
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from leafclick.config import Config
from leafclick.evaluation.bootstrap import EvaluationConfig
from leafclick.logs.datasets import distinct
from leafclick.logs.datasets.folds import earlier_splits
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.split import Split
from leafclick.schema import Frozen, Schema
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, share, write_json

log = logging.getLogger(__name__)


class Params(Frozen, frozen=True):
    evaluation: EvaluationConfig
    normalizations: tuple[Any, ...]


def main(settings: Config) -> None:
    params, split = settings.parse(Params), Split(**read_json(paths.SPLIT))
    schema, wanted = Schema(**read_json(paths.SCHEMA)), params.evaluation.folds
    splits = earlier_splits(paths.LOG, schema, split, wanted - 1)
    if len(splits) + 1 < wanted:
        log.warning("warning: the log is long enough for %d of %d folds", len(splits) + 1, wanted)
    with atomic(paths.FOLDS) as folds:
        write_json(folds / "splits.json", [split.model_dump() for split in splits])
        for number, split in enumerate(splits, 1):
            log.info("fold %d of %d", number, len(splits) + 1)
            _copy_prefix(split, folds / str(number))
            with chdir(folds / str(number)):
                _train(settings, params)


def _copy_prefix(split: Split, folder: Path) -> None:
    write_json(folder / paths.SPLIT, split.model_dump())
    write_json(folder / paths.SCHEMA, read_json(paths.SCHEMA))
    for path in filter(Path.exists, (paths.LOG, paths.TRUTH)):
        with pq.ParquetWriter(folder / path, pq.read_schema(path)) as writer:
            for table in read_log(path, slice(0, split.rows)):
                writer.write_table(table)
    for file in distinct.files(paths.INGESTED, Schema(**read_json(paths.SCHEMA))).values():
        share(file, folder / file)


def _train(settings: Config, params: Params) -> None:
    from leafclick.stages import (  # a run with one fold need not pay for these imports
        encode_leaves,
        features,
        normalize,
        refit,
        train_best,
        train_gbdt,
        train_lr,
        train_references,
    )

    features.main(settings)
    for variant in params.normalizations:
        normalize.main(settings, variant)
    for stage in (train_gbdt, encode_leaves, train_lr, train_best, refit, train_references):
        stage.main(settings)
    paths.LEAVES.unlink()
