"""The leaf of every training and validation row in every tree, as one matrix of small integers."""

from numpy.lib.format import open_memmap

from leafclick.config import Config
from leafclick.model.predictor import Predictor
from leafclick.model.prepared import Prepared
from leafclick.stages import paths
from leafclick.storage import atomic


def main(settings: Config) -> None:
    data = Prepared.load(paths.FEATURES)
    encoder = Predictor.load(paths.TREES, data.features).encoder
    spread = settings["compute"]["distributed_fit"]  # then each worker encodes its own rows
    shape = (0 if spread else data.split.test_start, encoder.n_trees)
    with atomic(paths.LEAVES) as draft:
        codes = open_memmap(draft, "w+", encoder.dtype, shape, fortran_order=True)
        encoder.encode(data.matrix[: len(codes)], codes)
