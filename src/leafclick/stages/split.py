"""Where the training, validation and test rows begin."""

from functools import partial

from leafclick.config import Config
from leafclick.logs.datasets.ingested import Column
from leafclick.logs.datasets.split import SplitConfig, require_both_labels, split_by_time
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Frozen, Schema
from leafclick.stages import paths
from leafclick.storage import read_json, write_json


class Params(Frozen, frozen=True):
    split: SplitConfig


def main(settings: Config) -> None:
    schema, column = Schema(**read_json(paths.SCHEMA)), partial(Column, paths.LOG)
    slates = column(SLATE) if schema.slate else None
    split = split_by_time(column(TIME), schema.timezone, settings.parse(Params).split, slates)
    require_both_labels(column(LABEL), split, column(WEIGHT) if schema.weighted else None)
    write_json(paths.SPLIT, split.model_dump())
