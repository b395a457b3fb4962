"""The leaf of every training and validation row in every tree, as one matrix of small integers."""

from leafclick.compute import ComputeConfig
from leafclick.config import Config
from leafclick.model.forest_linear import ForestLinear
from leafclick.stages import paths
from leafclick.storage import atomic, create_array
from leafclick.training.data import TrainingData


def main(settings: Config) -> None:
    data = TrainingData.load(paths.FEATURES)
    encoder = ForestLinear.load(paths.TREES, data.features).encoder
    spread = settings.section("compute", ComputeConfig).distributed_fit
    rows = data.rows[:0] if spread else data.before_test  # each worker would encode its own
    with atomic(paths.LEAVES) as draft:
        codes = create_array(draft, (len(rows), encoder.n_trees), encoder.dtype, order="F")
        encoder.encode(rows.matrix, codes)
