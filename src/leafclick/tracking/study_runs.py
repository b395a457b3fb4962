"""A study's table as MLflow runs: one for each variant, and one with the curves of each series."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from leafclick.records import Run
from leafclick.tracking.tags import KIND

Row = dict[str, Any]


def study_runs(study: dict[str, Any]) -> Iterator[Run]:
    grouped: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in study["rows"]:
        grouped[row["series"] or ""][row["variant"]].append(row)
    for series, variants in grouped.items():
        about = study["series"].get(series, {})
        runs = {v: _variant(study["name"], series, v, rows, about) for v, rows in variants.items()}
        yield from runs.values()
        stepped = about.get("setting") and len(runs) > 1 and all(map(str.isdecimal, runs))
        if stepped and (curves := _curves(study["name"], series, runs, about)).curves:
            yield curves


def _variant(study: str, series: str, variant: str, rows: Sequence[Row], about: Row) -> Run:
    params = _labels(study, series, about) | {"variant": variant}
    metrics, curves = {}, defaultdict(list)
    for row in rows:
        metric = "subset_ne" if row["metric"] == "ne" and about.get("subset") else row["metric"]
        if row["value"] is None:
            params[metric] = row["note"]
        elif row["step"]:
            curves[metric].append((int(row["step"]), row["value"]))
        else:
            metrics[metric] = row["value"]
            if row["low"] is not None and row["low"] < row["high"]:
                metrics |= {f"{metric}_{end}": row[end] for end in ("low", "high")}
    if (setting := about.get("setting")) and variant:
        params[setting] = variant
        variant = f"{setting.rpartition('.')[2]}={variant}"
    name = " / ".join(filter(None, (variant, series, study)))  # what differs comes first
    return Run(name=name, params=params, metrics=metrics, curves=curves, tags={KIND: "variant"})


def _curves(study: str, series: str, variants: dict[str, Run], about: Row) -> Run:
    """MLflow draws a line only over steps, and a step is a whole number."""
    setting, curves = about["setting"].rpartition(".")[2], defaultdict(list)
    for step, run in variants.items():
        for metric in sorted({"ne", "subset_ne", "calibration"} & run.metrics.keys()):
            curves[f"{metric}_by_{setting}"].append((int(step), run.metrics[metric]))
    name = f"{series} by {setting} / {study}"
    return Run(name=name, params=_labels(study, series, about), curves=curves, tags={KIND: "curve"})


def _labels(study: str, series: str, about: Row) -> dict[str, Any]:
    given = {key: about[key] for key in ("dataset", "subset") if about.get(key)}
    return {"study": study, "series": series, **given}


def figure_files(studies: Sequence[dict[str, Any]], folder: Path) -> dict[str, Path]:
    """The report's figures, with those of a study named for their axes in place of a number."""
    names = {path: path.name for path in sorted(folder.iterdir())}
    for study in studies:
        for number, figure in enumerate(study["figures"], 1):
            if (path := folder / f"{study['name']}_{number}.svg") in names:
                title = f"{figure['data'] or ''} {figure['y']} by {figure['x']}"
                words = "_".join(re.findall(r"\w+", title.lower()))[:100]
                name = f"{study['name']}/{words}.svg"
                names[path] = name if name not in names.values() else f"{study['name']}/{path.name}"
    return {f"figures/{name}": path for path, name in names.items()}
