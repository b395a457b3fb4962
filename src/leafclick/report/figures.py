"""Figures as SVG text, the same bytes on every run."""

import io
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # colour-blind safe
DASHES = ["-", "--", ":"]
PAPER: dict[str, Any] = {"color": "black", "marker": "x", "linestyle": "none", "zorder": 3}
STYLE: Any = {
    "svg.hashsalt": "leafclick",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


@mpl.rc_context(STYLE)
def study_figure(table: pd.DataFrame, spec: dict[str, Any], source: str) -> str | None:
    """Curves over a numeric variant or step, or dots for named variants. None with no rows."""
    rows = table[table["metric"] == spec["metric"]]
    rows = rows[rows["series"].isin(spec["series"])] if spec["series"] else rows
    if rows.empty:
        return None
    stepped = (rows["step"] != "").all()
    x = pd.to_numeric(rows["step" if stepped else "variant"], errors="coerce")
    if x.isna().any():
        axes = _axes(source, height=max(3.4, 1.3 + 0.24 * rows["variant"].nunique()))
        _dots(axes, rows, spec)
    else:
        axes = _axes(source)
        _curves(axes, (_best_variants(rows) if stepped else rows).assign(x=x), spec)
    return _svg(axes)


@mpl.rc_context(STYLE)
def reliability_figure(models: dict[str, pd.DataFrame], source: str) -> str:
    axes = _axes(source)
    top = max(bins[["predicted", "high"]].max().max() for bins in models.values())
    axes.plot([0, top], [0, top], color="#777777", linewidth=0.8, label="perfect")
    for colour, (name, bins) in zip(COLOURS, models.items(), strict=False):
        errors = _errors(bins.rename(columns={"observed": "value"}))
        x, y = bins["predicted"], bins["observed"]
        axes.errorbar(x, y, errors, fmt="o-", ms=3, lw=1, color=colour, label=name)
    axes.set(xlabel="Predicted click rate, by tenth of the test rows", ylabel="Observed click rate")
    return _svg(axes)


def _best_variants(rows: pd.DataFrame) -> pd.DataFrame:
    """Where a series has a curve for each of several variants, keep the one that ends lowest."""
    kept = []
    for series, curves in rows.groupby("series", sort=False):
        ends = curves.groupby("variant", sort=False)["value"].last()
        label = f"{series}, best at {ends.idxmin()}" if len(ends) > 1 else series
        kept.append(curves[curves["variant"] == ends.idxmin()].assign(series=label))
    return pd.concat(kept)


def _curves(axes: Axes, rows: pd.DataFrame, spec: dict[str, Any]) -> None:
    for k, (series, line) in enumerate(rows.groupby("series", sort=False)):
        line, colour = line.sort_values("x"), COLOURS[k % len(COLOURS)]
        marker = "o" if len(line) < 20 else ""
        dashes = DASHES[k // len(COLOURS) % len(DASHES)]
        axes.plot(
            line["x"], line["value"], marker + dashes, color=colour, markersize=3.5, label=series
        )
        axes.fill_between(
            line["x"], line["low"], line["high"], color=colour, alpha=0.16, linewidth=0
        )
    for label, points in spec["paper"].items():
        axes.plot(*zip(*points, strict=True), label=label, **PAPER)
    axes.set(xlabel=spec["x"], ylabel=spec["y"])
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if spec[f"log_{name}"]:
            axes.set(**{f"{name}scale": "log"})
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())


def _dots(axes: Axes, rows: pd.DataFrame, spec: dict[str, Any]) -> None:
    place = {variant: k for k, variant in enumerate(rows["variant"].unique())}
    groups = rows.groupby("series", sort=False)
    for k, (series, dots) in enumerate(groups):
        y = dots["variant"].map(place) + 0.2 * (k - (len(groups) - 1) / 2)
        style = {"fmt": "o", "markersize": 4, "color": COLOURS[k % len(COLOURS)], "label": series}
        axes.errorbar(dots["value"], y, xerr=_errors(dots), **style)
    for label, points in spec["paper"].items():
        shown = [(value, place[name]) for name, value in points if name in place]
        axes.plot(*zip(*shown, strict=True), label=label, **PAPER)
    axes.set_yticks(range(len(place)), list(place))
    axes.set(xlabel=spec["y"], ylabel=spec["x"], ylim=(len(place) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)


def _errors(rows: pd.DataFrame) -> np.ndarray:
    return np.abs([rows["value"] - rows["low"], rows["high"] - rows["value"]])


def _axes(source: str, height: float = 3.4) -> Axes:
    axes = Figure(figsize=(5.6, height), layout="constrained").subplots()
    axes.set_title(f"data: {source}", loc="right", fontsize=8, color="#666666")
    return axes


def _svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
