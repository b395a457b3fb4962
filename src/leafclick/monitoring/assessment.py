"""Replaying a labelled file through a model as serving would: score, then update."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.comparison import compare
from leafclick.evaluation.days import local_days
from leafclick.evaluation.intervals import Draws, Interval, interval
from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.features.keys import keys_of
from leafclick.logs.datasets.rows import labelled_file
from leafclick.model.model import Model
from leafclick.monitoring.drift import ColumnDrift, calibration_warnings
from leafclick.schema import LABEL, SLATE, TIME, WEIGHT, Array, InputError

log = logging.getLogger(__name__)
RESAMPLES = 1000
FEWEST_CLICKS = 10
PROGRESS_ROWS = 500_000


@dataclass(frozen=True)
class Assessment:
    """Metrics are flat, as in metrics.json. Intervals resample users within these days."""

    metrics: dict[str, Any]
    days: list[dict[str, Any]]
    warnings: list[str]
    against: dict[str, Any] | None = None
    difference: dict[str, float] | None = None  # the model's metrics less the other's, and `gain`


def assess(
    model: Model, file: Path, refresh: str | None = None, against: Model | None = None
) -> Assessment:
    """With no `refresh`, each model is updated as often as it was trained to expect."""
    drift = ColumnDrift(model.profile)
    rows = _replay(model, file, refresh, drift, "the model")
    bootstrap = _bootstrap(rows, model.background_ctr)
    draws = {"model": bootstrap.metrics(rows["p"])}
    if against:
        others = _replay(against, file, refresh, ColumnDrift(None), "the other model")
        if not all(np.array_equal(rows[name], others[name]) for name in ("labels", "weights")):
            raise InputError(
                f"The two models read different labels or times from {file}, so they cannot be "
                "compared. Train both with the same label, time and slate in the dataset file."
            )
        draws["against"] = bootstrap.metrics(others["p"])
    found = compare(draws, [("against", "model")] if against else [])
    totals = _totals(rows, slice(None)) | {"background_ctr": model.background_ctr}
    days, calibrations = _by_day(rows, bootstrap) if model.dataset.time else ([], {})
    warnings = [*calibration_warnings(interval(draws["model"]["calibration"]), calibrations)]
    if not totals["clicks"]:
        warnings = ["These rows hold no clicks. Check the click feed."]
    return Assessment(
        metrics=totals | {"refresh": refresh or model.refresh} | found["models"]["model"],
        days=days,
        warnings=[*warnings, *drift.warnings()],
        against=totals | found["models"]["against"] if against else None,
        difference=found["differences"].get("model_vs_against"),
    )


def _replay(
    model: Model, file: Path, refresh: str | None, drift: ColumnDrift, role: str
) -> dict[str, Array]:
    """Only a few numbers are kept of each row."""
    parts, count = [], 0
    for table, p in model.replay(_unseen(model, file, role), refresh):
        parts.append(_measured(table, model) | {"p": p})
        drift.add(table, parts[-1]["days"], parts[-1]["users"])
        count += len(table)
        if count % PROGRESS_ROWS < len(table):
            log.info("%s rows so far", f"{count:,}")
    if not parts:
        raise InputError(f"{file} has no rows.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _unseen(model: Model, file: Path, role: str) -> Iterator[pa.Table]:
    for table in labelled_file(file, model.dataset, model.side_tables):
        if model.has_seen(table).any():
            raise InputError(
                f"{file} has rows that {role} has seen: it knows the log up to {model.as_of}. "
                "Use later rows. For a project's own test rows, use artifacts/backtest."
            )
        yield table


def _measured(table: pa.Table, model: Model) -> dict[str, Array]:
    schema, zeros = model.featurizer.schema, np.zeros(len(table), np.uint64)
    days = local_days(table[TIME].to_numpy(), schema.timezone)
    return {
        "labels": table[LABEL].to_numpy(),
        "weights": table[WEIGHT].to_numpy() if schema.weighted else np.ones(len(table)),
        "users": keys_of([table[schema.user]]) if schema.user else zeros,
        "days": (zeros if days is None else days).astype("datetime64[D]"),
        **({"slates": keys_of([table[SLATE]])} if schema.slate else {}),
    }


def _bootstrap(rows: dict[str, Array], background_ctr: float) -> Bootstrap:
    given: dict[str, Any] = {"weights": rows["weights"], "slates": rows.get("slates")}
    return Bootstrap(rows["labels"], rows["users"], background_ctr, RESAMPLES, 0, **given)


def _totals(rows: dict[str, Array], part: slice) -> dict[str, Any]:
    labels, weights = rows["labels"][part], rows["weights"][part]
    clicks = round(float(labels @ weights), 6)
    return {"rows": len(labels), "clicks": int(clicks) if clicks.is_integer() else clicks}


def _by_day(
    rows: dict[str, Array], bootstrap: Bootstrap
) -> tuple[list[dict[str, Any]], dict[str, Interval]]:
    names, starts, day = np.unique(rows["days"], return_index=True, return_inverse=True)
    losses = log_losses(rows["labels"], rows["p"]) / entropy(bootstrap.background_ctr)
    ne = np.bincount(day, losses * rows["weights"]) / np.bincount(day, rows["weights"])
    expected, observed = (bootstrap.totals(rows[name], day) for name in ("p", "labels"))
    table, calibrations = [], {}
    for k, name in enumerate(names.astype(str).tolist()):
        totals = _totals(rows, slice(*[*starts, None][k : k + 2]))
        calibrations[name] = found = _calibration(expected[k], observed[k])
        bounds = dict(
            zip(("calibration", "calibration_low", "calibration_high"), found, strict=True)
        )
        table.append({"day": name, **totals, "ne": float(ne[k]), **bounds})
    return table, calibrations


def _calibration(expected: Draws, observed: Draws) -> Interval:
    """A day with a handful of clicks has no interval: resampling them says too little."""
    with np.errstate(divide="ignore", invalid="ignore"):
        found = interval(expected / observed)
    few = max(expected.estimate, observed.estimate) < FEWEST_CLICKS
    return Interval(found.estimate, np.nan, np.nan) if few else found
