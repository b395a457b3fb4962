"""Made-up requests that compile, or load from the cache, every kernel that real ones can need."""

from typing import Any

from leafclick.features.effects import Effects
from leafclick.features.featurizer import LOOKUP_ROWS
from leafclick.logs.io.times import time_cells
from leafclick.model.model import Model
from leafclick.serving.notices import unlogged_warnings
from leafclick.serving.ranking import Ranker

# Rows are scored one by one, or in blocks; past a thousand they take the general path, and past
# `LOOKUP_ROWS` they are cut into parts.
SIZES = (1, 2, 200, LOOKUP_ROWS + 1)


def warm_up(model: Model) -> None:
    can_explore = Effects.name in model.featurizer.history.stores
    dataset, ranker = model.dataset, Ranker(model, explore=1.0 if can_explore else 0.0)
    row: dict[str, Any] = dict.fromkeys(dataset.inputs)
    for role in dataset.scored_roles:  # a missing value would not reach the scorer
        dimensions = dataset.dimensions.get(role.name)
        row[role.name] = [0.0] * dimensions if dimensions else "some words"
    for key in filter(None, [dataset.slate, *(side.key for side in dataset.side_tables)]):
        row[key] = "1"
    if dataset.time:
        row |= time_cells(dataset.time, model.featurizer.history.as_of)
    with unlogged_warnings():
        for size in SIZES:
            model.predict_proba([row] * size)
            ranker.rank({}, [row] * size, top=2)
