"""The feature matrix, and the featurizers that the saved models carry."""

from leafclick.config import Config
from leafclick.features.persistence import save_featurizer
from leafclick.features.refresh import ServingConfig
from leafclick.logs.datasets.split import Split
from leafclick.schema import Frozen, Schema
from leafclick.stages import paths
from leafclick.storage import atomic, read_json
from leafclick.training.featurize import FeatureConfig, featurize


class Params(Frozen, frozen=True):
    features: FeatureConfig
    serving: ServingConfig


def main(settings: Config) -> None:
    params = settings.parse(Params)
    schema, split = Schema(**read_json(paths.SCHEMA)), Split(**read_json(paths.SPLIT))
    with atomic(paths.FEATURES) as folder, atomic(paths.FEATURIZERS) as saved:
        found = featurize(paths.LOG, schema, split, params.features, params.serving.refresh, folder)
        for moment, featurizer in found._asdict().items():
            save_featurizer(featurizer, saved / moment)
