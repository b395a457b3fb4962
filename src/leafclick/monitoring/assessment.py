"""Replaying a labelled file through a model as serving would: score, then update."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.comparison import compare
from leafclick.evaluation.days import local_days
from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.features.keys import MISSING, keys_of
from leafclick.logs.datasets.rows import labelled_file
from leafclick.model.model import Model
from leafclick.model.updates.overlap import overlap
from leafclick.monitoring.drift import Clicks, ColumnDrift, calibration_warnings
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, InputError, Schema

log = logging.getLogger(__name__)
RESAMPLES = 1000
PROGRESS_ROWS = 500_000


@dataclass(frozen=True)
class Assessment:
    """Metrics are flat, as in metrics.json. Intervals resample users within these days."""

    metrics: dict[str, Any]
    days: list[dict[str, Any]]
    warnings: list[str]
    against: dict[str, Any] | None = None  # the other model's metrics
    difference: dict[str, float] | None = None  # the model's metrics less the other's, and `gain`


class Scored(NamedTuple):
    """All that is kept of each replayed row."""

    p: Array
    labels: Array
    weights: Array
    users: Array  # keys, as are the slates; MISSING in a log that has none
    slates: Array
    days: Array

    def totals(self, rows: slice) -> dict[str, float]:
        labels = self.labels[rows]
        clicks = round(float(labels @ self.weights[rows]), 6)
        return {"rows": len(labels), "clicks": int(clicks) if clicks.is_integer() else clicks}


def assess(
    model: Model, file: Path, refresh: str | None = None, against: Model | None = None
) -> Assessment:
    """With no `refresh`, each model is updated as often as it was trained to expect."""
    drift = ColumnDrift(model.profile)
    rows = _replay(model, file, refresh, drift, "the model")
    bootstrap = Bootstrap(
        rows.labels,
        rows.users,
        model.background_ctr,
        RESAMPLES,
        seed=0,
        weights=rows.weights,
        slates=rows.slates if model.dataset.slate else None,
    )
    draws = {"model": bootstrap.metrics(rows.p)}
    if against:
        others = _replay(against, file, refresh, ColumnDrift(None), "the other model")
        _refuse_other_labels(rows, others, file)
        draws["against"] = bootstrap.metrics(others.p)
    found = compare(draws, [("against", "model")] if against else [])

    totals = rows.totals(slice(None)) | {"background_ctr": model.background_ctr}
    days, clicks = _by_day(rows, bootstrap) if model.dataset.time else ([], {})
    if totals["clicks"]:
        faults = [*calibration_warnings(Clicks(bootstrap.total(rows.p), bootstrap.clicks), clicks)]
    else:
        faults = ["These rows hold no clicks. Check the click feed."]
    return Assessment(
        metrics=totals | {"refresh": refresh or model.refresh} | found["models"]["model"],
        days=days,
        warnings=[*faults, *drift.warnings()],
        against=totals | found["models"]["against"] if against else None,
        difference=found["differences"].get("model_vs_against"),
    )


def first_time(model: Model, file: Path) -> int:
    """The time of a labelled file's earliest row."""
    with warnings.catch_warnings(action="ignore"):  # `assess` gives them
        for table in _labelled_rows(model, file):
            return table[TIME][0].as_py()
    raise InputError(f"{file} has no rows.")


def _labelled_rows(model: Model, file: Path) -> Iterator[pa.Table]:
    """The file as the model reads it. To be measured on, rows need no `row_id`."""
    return labelled_file(file, model.dataset.model_copy(update={"row_id": ()}), model.side_tables)


def _replay(model: Model, file: Path, refresh: str | None, drift: ColumnDrift, role: str) -> Scored:
    parts, count = [], 0
    for table, p in model.replay(_later_rows(model, file, role), refresh):
        parts.append(scored := _scored(table, p, model.featurizer.schema))
        drift.add(table, scored.days, scored.users)
        count += len(table)
        if count % PROGRESS_ROWS < len(table):
            log.info("%s rows so far", f"{count:,}")
    if not parts:
        raise InputError(f"{file} has no rows.")
    return Scored._make(np.concatenate(column) for column in zip(*parts, strict=True))


def _later_rows(model: Model, file: Path, role: str) -> Iterator[pa.Table]:
    for table in _labelled_rows(model, file):
        if found := overlap(table, model.featurizer, model.recent, model.joined_features):
            which = f"that {role} has seen" if found == "seen" else f"that are too early for {role}"
            raise InputError(
                f"{file} has rows {which}: it knows the log up to {model.as_of}. Use later rows. "
                "For a project's own test rows, use artifacts/backtest."
            )
        yield table


def _scored(table: pa.Table, p: Array, schema: Schema) -> Scored:
    none = np.full(len(table), MISSING, np.uint64)
    days = local_days(table[TIME].to_numpy(), schema.timezone)
    return Scored(
        p,
        labels=table[LABEL].to_numpy(),
        weights=table[WEIGHT].to_numpy() if schema.weighted else np.ones(len(table)),
        users=keys_of([table[schema.user]]) if schema.user else none,
        slates=keys_of([table[SLATE]]) if schema.slate else none,
        days=(np.zeros(len(table), int) if days is None else days).astype("datetime64[D]"),
    )


def _refuse_other_labels(ours: Scored, theirs: Scored, file: Path) -> None:
    same_labels = np.array_equal(ours.labels, theirs.labels)
    if not (same_labels and np.array_equal(ours.weights, theirs.weights)):
        raise InputError(
            f"The two models read different labels or times from {file}, so they cannot be "
            "compared. Train both with the same label, time and slate in the dataset file."
        )


def _by_day(rows: Scored, bootstrap: Bootstrap) -> tuple[list[dict[str, Any]], dict[str, Clicks]]:
    """A table with a row for each day, and each day's clicks."""
    dates, starts, day_of_row = np.unique(rows.days, return_index=True, return_inverse=True)
    losses = log_losses(rows.labels, rows.p) / entropy(bootstrap.background_ctr)
    ne = np.bincount(day_of_row, losses * rows.weights) / np.bincount(day_of_row, rows.weights)
    expected = bootstrap.totals(rows.p, day_of_row)
    observed = bootstrap.totals(rows.labels, day_of_row)
    table, clicks = [], {}
    for day, (start, stop) in enumerate(pairwise([*starts, len(rows.days)])):
        date = str(dates[day])
        clicks[date] = Clicks(expected[day], observed[day])
        calibration = clicks[date].calibration
        table.append(
            {
                "day": date,
                **rows.totals(slice(start, stop)),
                "ne": float(ne[day]),
                "calibration": calibration.estimate,
                "calibration_low": calibration.low,
                "calibration_high": calibration.high,
            }
        )
    return table, clicks
