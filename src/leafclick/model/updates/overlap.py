"""Whether labelled rows all come after what a model knows, as rows to measure it on must."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow as pa

from leafclick.features.featurizer import Featurizer
from leafclick.logs.datasets.arrivals import EXPORT
from leafclick.model.updates.merge import merge
from leafclick.model.updates.recent import RecentRows
from leafclick.model.updates.tally import Tally
from leafclick.schema import TIME


def overlap(
    table: pa.Table, featurizer: Featurizer, recent: RecentRows | None, joined: Collection[str]
) -> Literal["seen", "earlier"] | None:
    """For a typed table in time order: "seen" if the model has learnt one of its rows, as far as
    it can tell, and otherwise "earlier" if one precedes the model's `as_of`."""
    history, times = featurizer.history, table[TIME].to_numpy()
    if history.schema.timezone is None:
        return None
    recent = recent or RecentRows.none_kept(history)
    table = table[
        np.searchsorted(times, recent.since) : np.searchsorted(times, history.latest, "right")
    ]
    if len(table):
        tally = Tally([""])
        exports = pa.array(np.zeros(len(table), np.int32))
        merge(recent.rows, table.append_column(EXPORT, exports), history.latest, tally, joined)
        at_the_edge = featurizer.keyed(table.filter(table[TIME].to_numpy() == recent.since))
        if "seen" in tally.counts or np.isin(at_the_edge.fingerprints(), recent.edge).any():
            return "seen"
    return "earlier" if times[0] < history.as_of else None
