"""`leafclick evaluate`: how a saved model does on later rows, served as it would be."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leafclick.commands.sides import with_later_keys
from leafclick.commands.terminal import print_table, printable, warnings_logged
from leafclick.evaluation.intervals import Interval
from leafclick.model.model import load_model
from leafclick.monitoring.assessment import Assessment, assess
from leafclick.schema import Frozen, Refresh, parse
from leafclick.storage import with_nulls

log = logging.getLogger(__name__)
METRICS = {
    "ne": "NE",
    "log_loss": "log loss",
    "calibration": "calibration",
    "auc": "AUC",
    "slate_auc": "AUC within slates",
    "mrr": "MRR",
    "ndcg_at_10": "nDCG@10",
}


class Options(Frozen, frozen=True):
    refresh: Refresh | None


def evaluate(
    folder: Path,
    file: Path,
    refresh: str | None,
    against: Path | None,
    as_json: bool,
    sides: Sequence[Path] = (),
) -> None:
    options = parse(Options, {"refresh": refresh}, "leafclick evaluate")
    model, other = load_model(folder), load_model(against) if against else None
    model, other = with_later_keys(model, other, sides)
    with warnings_logged():
        found = assess(model, file, options.refresh, other)
    if as_json:
        parts = {name: value for name, value in vars(found).items() if value is not None}
        print(json.dumps(with_nulls(parts.pop("metrics") | parts), indent=1))
    else:
        _print_metrics(found)
        _print_days(found.days)
    for warning in found.warnings:
        log.warning("warning: %s", printable(warning))


def _print_metrics(found: Assessment) -> None:
    ours = found.metrics
    print(
        f"{ours['rows']:,} rows with {ours['clicks']:,.0f} clicks, at refresh {ours['refresh']}. "
        f"NE is against the training rows' click rate, {ours['background_ctr']:.2%}."
    )
    columns = {"Model": ours, "Against": found.against, "Difference": found.difference}
    shown = {title: values for title, values in columns.items() if values}
    print_table(
        ["", *(f"{title} (95% interval)" for title in shown)],
        [
            [title, *(_with_interval(values, name, ".4f") for values in shown.values())]
            for name, title in METRICS.items()
            if name in ours
        ],
    )
    if math.isnan(ours["ne_low"]):
        print("There are no intervals, since too few users clicked.")
    elif found.difference:
        low, high = found.difference["gain_low"], found.difference["gain_high"]
        verdict = "better" if low > 0 else "worse" if high < 0 else "neither better nor worse"
        gain = _with_interval(found.difference, "gain", "+.2%")
        print(f"The model is {verdict} on these rows: its gain in NE is {gain}.")


def _print_days(days: list[dict[str, Any]]) -> None:
    def cells(day: dict[str, Any]) -> list[str]:
        counts = [f"{day[name]:,.0f}" for name in ("rows", "clicks")]
        return [day["day"], *counts, f"{day['ne']:.4f}", _with_interval(day, "calibration", ".2f")]

    if days:
        print_table(["Day", "Rows", "Clicks", "NE", "Calibration"], map(cells, days))


def _with_interval(values: dict[str, Any], name: str, style: str) -> str:
    found = Interval(values[name], values[f"{name}_low"], values[f"{name}_high"])
    return found.text(style) if math.isfinite(found.estimate) else "undefined"
