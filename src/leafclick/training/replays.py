"""Features of a log's rows under other refreshes than the pipeline's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keyed import KeyedRows
from leafclick.features.replay import replaying
from leafclick.logs.datasets.ingested import read_log
from leafclick.model.predictor import Predictor
from leafclick.schema import Array, Refresh


def featurizers_at(featurizer: Featurizer, log: Path, stops: Sequence[int]) -> Iterator[Featurizer]:
    """`featurizer` as it would be had it learnt only the rows before each of `stops`, ascending."""
    history = History.empty(featurizer.schema, featurizer.history.config)
    featurizer = replace(featurizer, history=history)
    for start, stop in zip([0, *stops], stops, strict=False):
        for rows in keyed_rows(featurizer, log, range(start, stop)):
            featurizer = featurizer.including(rows)
        yield featurizer


def keyed_rows(featurizer: Featurizer, log: Path, positions: range | Array) -> Iterator[KeyedRows]:
    """The log's rows at these ascending positions, a part at a time."""
    if not len(positions):
        return
    start = positions[0]
    for table in read_log(log, slice(start, positions[-1] + 1)):
        stop = start + len(table)
        if not isinstance(positions, range):
            table = table.take(positions[slice(*np.searchsorted(positions, [start, stop]))] - start)
        if len(table):
            yield featurizer.keyed(table)
        start = stop


def served(
    predictor: Predictor, featurizer: Featurizer, parts: Iterable[KeyedRows], refresh: Refresh
) -> Array:
    """The probabilities that serving gives these consecutive rows, with updates this often."""
    transform = replaying(featurizer, refresh)
    return np.concatenate([predictor.probabilities(transform(rows)) for rows in parts])
