"""The models to ship: `best`, and the paper's hybrid, which can always be exported."""

from dataclasses import asdict

from leafclick.config import Config
from leafclick.features.featurizer import Featurizer
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.model.predictor import Predictor
from leafclick.model.prepared import Prepared
from leafclick.model.rules import rules, with_leaf_counts
from leafclick.model.saved import Model, save_model
from leafclick.stages import paths
from leafclick.storage import read_json, write_json


def main(settings: Config) -> None:
    dataset = Dataset(**read_json(paths.DATA_FINGERPRINT)["dataset"])
    side_tables, featurizer = load_side_tables(dataset), Featurizer.load(paths.FEATURIZER)
    data = Prepared.load(paths.FEATURES)
    train = data.split.train
    for name, folder in (("hybrid", paths.HYBRID), ("best", paths.MODEL)):
        predictor = Predictor.load(paths.PREDICTORS[name], data.features)
        predictor = with_leaf_counts(predictor, data.matrix[train], data.labels[train])
        save_model(Model(dataset, side_tables, featurizer, predictor), folder)
    write_json(paths.RULES, [asdict(rule) for rule in rules(predictor, featurizer, top=10)])
