"""Models' metrics and their paired differences, as the plain numbers of `metrics.json`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from leafclick.evaluation.intervals import Draws, gain, interval, on_other_days

Metrics = Mapping[str, Draws]
RANGES = dict.fromkeys(["auc", "slate_auc", "mrr", "ndcg_at_10"], (0, 1)) | {"cost": (-1, np.inf)}


def compare(
    models: Mapping[str, Metrics], pairs: Iterable[tuple[str, str]]
) -> dict[str, dict[str, dict[str, float]]]:
    """Each model's metrics; and for each pair, the second's less the first's, and its gain."""
    return {
        "models": {name: summarize(metrics) for name, metrics in models.items()},
        "differences": {
            f"{second}_vs_{first}": _difference(models[second], models[first])
            for first, second in pairs
        },
    }


def compare_on_other_days(models: Mapping[str, Metrics], ours: str) -> dict[str, Any] | None:
    """What to expect of one model on other days: its calibration, and its gain over each other.

    None if there are too few days to tell.
    """
    if (calibration := on_other_days(models[ours]["calibration"])) is None:
        return None
    found = {"calibration": calibration.clipped()}
    for name, other in models.items():
        if name != ours and (gained := on_other_days(gain(models[ours]["ne"], other["ne"]))):
            found[f"gain_over_{name}"] = gained
    return _flat(found)


def summarize(metrics: Metrics) -> dict[str, float]:
    """Each metric's estimate, and its interval as `_low` and `_high`."""
    return _flat(
        {
            name: interval(draws).clipped(*RANGES.get(name, (0, np.inf)))
            for name, draws in metrics.items()
        }
    )


def _difference(model: Metrics, other: Metrics) -> dict[str, float]:
    with np.errstate(invalid="ignore"):  # a resample with no clicks has infinite calibration
        differences = {metric: model[metric] - other[metric] for metric in model}
    draws = {"gain": gain(model["ne"], other["ne"]), **differences}
    return _flat({name: interval(values) for name, values in draws.items()})


def _flat(intervals: Mapping[str, tuple[float, float, float]]) -> dict[str, float]:
    return {
        name + suffix: round(value, 12)
        for name, values in intervals.items()
        for suffix, value in zip(("", "_low", "_high"), values, strict=True)
    }
