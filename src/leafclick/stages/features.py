"""The feature matrix, and the featurizers and scorers that the saved models carry."""

from pydantic import PositiveInt

from leafclick.cluster.connection import open_pool
from leafclick.compute import ComputeConfig
from leafclick.config import Config
from leafclick.features.component import HistoryConfig
from leafclick.features.refresh import ServingConfig
from leafclick.logs.datasets.split import Split
from leafclick.schema import Frozen, Schema
from leafclick.stages import paths
from leafclick.storage import atomic, read_json
from leafclick.training.featurize import FeatureConfig, featurize
from leafclick.training.scores import write_scored_log


class TreeLimits(Frozen, frozen=True, extra="ignore"):
    max_categories: PositiveInt


class Params(Frozen, frozen=True):
    features: FeatureConfig
    serving: ServingConfig
    trees: TreeLimits
    compute: ComputeConfig


def main(settings: Config, tuned: HistoryConfig | None = None) -> None:
    params = settings.parse(Params)
    schema, split = Schema(**read_json(paths.SCHEMA)), Split(**read_json(paths.SPLIT))
    with (
        open_pool(params.compute, paths.LOG.resolve()) as pool,
        atomic(paths.FEATURES) as folder,
        atomic(paths.FEATURIZERS) as saved,
    ):
        log = paths.LOG
        if schema.scored:
            log = folder / paths.LOG.name
            write_scored_log(paths.LOG, schema, split, params.serving.refresh, log, saved, pool)
        featurize(
            log,
            schema,
            split,
            params.features,
            params.serving,
            params.trees.max_categories,
            folder,
            saved,
            pool,
            tuned,
        )
