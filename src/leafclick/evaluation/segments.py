"""NE and calibration within groups of the test rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Draws, gain, interval
from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.schema import Array

COLUMNS = ["segment", "value", "model", "rows", "metric", "estimate", "low", "high"]
DAY = "test day"
LARGEST = 50  # values of a column that are shown apart


class Segment(NamedTuple):
    """One way to divide the rows."""

    name: str
    values: Sequence[str]
    group: Array  # for each row, its place in `values`

    @classmethod
    def of_column(cls, name: str, column: pa.ChunkedArray) -> Self:
        """The commonest values, most rows first, and then all others together."""
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        codes = coded.indices.to_numpy()
        order = np.argsort(-np.bincount(codes), kind="stable")
        values = coded.dictionary.take(order[:LARGEST]).fill_null("(missing)").to_pylist()
        return cls(name, [*values, "(all others)"], np.minimum(np.argsort(order), LARGEST)[codes])

    @classmethod
    def of_days(cls, days: Array) -> Self:
        numbers, group = np.unique(days, return_inverse=True)
        return cls(DAY, numbers.astype("datetime64[D]").astype(str).tolist(), group)


def segment_table(
    bootstrap: Bootstrap, predictions: Mapping[str, Array], segments: Sequence[Segment]
) -> pd.DataFrame:
    """`ne` and `calibration` of each model, and `gain_of_best`, the gain of `best` over it."""
    losses = {name: log_losses(bootstrap.labels, p) for name, p in predictions.items()}
    rows = [row for s in segments for row in _measure(bootstrap, predictions, losses, s)]
    return pd.DataFrame(rows, columns=COLUMNS).replace([np.inf, -np.inf], np.nan)


def _measure(
    bootstrap: Bootstrap,
    predictions: Mapping[str, Array],
    losses: Mapping[str, Array],
    segment: Segment,
) -> Iterator[tuple[object, ...]]:
    group, scale = segment.group, entropy(bootstrap.background_ctr)
    rows = np.bincount(group)
    shown = bootstrap.totals(np.ones(len(group)), group)
    clicks = bootstrap.totals(bootstrap.labels, group)
    loss = {name: bootstrap.totals(values, group) for name, values in losses.items()}
    expected = {name: bootstrap.totals(p, group) for name, p in predictions.items()}
    for k in np.flatnonzero(rows).tolist():
        for name in predictions:
            with np.errstate(divide="ignore", invalid="ignore"):
                ne, best_ne = (loss[model][k] / shown[k] / scale for model in (name, "best"))
                found = {"ne": ne, "calibration": expected[name][k] / clicks[k]}
                if name == "best":
                    found["clicks"] = Draws.exact(clicks[k].estimate)
                else:
                    found["gain_of_best"] = gain(best_ne, ne)
            for metric, draws in found.items():
                bounds = interval(draws).clipped(-np.inf if metric == "gain_of_best" else 0)
                yield segment.name, segment.values[k], name, rows[k], metric, *bounds
