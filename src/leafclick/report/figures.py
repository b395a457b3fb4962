"""Figures as SVG text, the same bytes on every run."""

import io
import re
import textwrap
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # colour-blind safe
DASHES = ["-", "--", ":"]
PAPER: dict[str, Any] = {"color": "black", "marker": "x", "linestyle": "none", "zorder": 3}
STYLE: Any = {
    "svg.hashsalt": "leafclick",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1,
}
WIDTH, HEIGHT = 4.1, 3.2  # inches; on a phone, the text is then 13 px
SHARES = ("cost", "gain")  # metrics whose names start so are shown as percentages
LABEL = 22  # characters in one line of a variant's name
LINE = 40  # characters that fit across a figure


@mpl.rc_context(STYLE)
def study_figure(table: pd.DataFrame, spec: dict[str, Any], source: str) -> str | None:
    """Curves over a numeric variant or step, or dots for named variants. None with no rows."""
    rows = table[table["metric"] == spec["metric"]]
    rows = rows[rows["series"].isin(spec["series"])] if spec["series"] else rows
    if rows.empty:
        return None
    stepped = (rows["step"] != "").all()
    if not stepped and rows["note"].notna().all():  # it names each variant in words
        rows = rows.assign(variant=rows["note"])
    x = pd.to_numeric(rows["step" if stepped else "variant"], errors="coerce")
    if x.isna().any():
        lines = max(len(textwrap.wrap(name, LABEL, max_lines=3)) for name in rows["variant"])
        row_height = max(0.26, 0.17 * lines)
        axes = new_axes(source, height=max(2.4, 1.4 + row_height * rows["variant"].nunique()))
        _dots(axes, rows, spec)
    else:
        axes = new_axes(source)
        _curves(axes, (_best_variants(rows) if stepped else rows).assign(x=x), spec)
    return as_svg(axes)


@mpl.rc_context(STYLE)
def reliability_figure(models: dict[str, pd.DataFrame], source: str) -> str:
    axes = new_axes(source)
    top = max(bins[["predicted", "high"]].max().max() for bins in models.values())
    axes.plot([0, top], [0, top], color="#777777", linewidth=0.8, label="perfect")
    for colour, (name, bins) in zip(COLOURS, models.items(), strict=False):
        errors = _errors(bins.rename(columns={"observed": "value"}))
        x, y = bins["predicted"], bins["observed"]
        axes.errorbar(x, y, errors, fmt="o-", ms=3, lw=1, color=colour, label=name)
    axes.set(xlabel="Predicted click rate, by decile", ylabel="Observed click rate")
    return as_svg(axes)


@mpl.rc_context(STYLE)
def daily_figure(rows: pd.DataFrame, source: str) -> str:
    """Calibration by day, from rows of `segments.csv`."""
    axes = new_axes(source)
    axes.axhline(1, color="#777777", linewidth=0.8, label="perfect")
    days = sorted(set(rows["value"]))
    for k, (name, line) in enumerate(rows.groupby("model", sort=False)):
        x, y = np.searchsorted(days, line["value"]) + 0.08 * k, line["estimate"]
        errors = _errors(line.assign(value=y))
        axes.errorbar(x, y, errors, fmt="o-", ms=3, lw=1, color=COLOURS[k], label=name)
    ticks = range(0, len(days), -(-len(days) // 5))
    axes.set_xticks(ticks, [days[k][-5:] for k in ticks])
    axes.set(xlabel="Test day", ylabel="Calibration")
    return as_svg(axes)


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
        series = str(series)
        line, colour = line.sort_values("x"), COLOURS[k % len(COLOURS)]
        marker = "o" if len(line) < 20 else ""
        beyond = spec["y_max"] is not None and line["value"].min() > spec["y_max"]
        label = f"{series} (off the scale)" if beyond else series
        dashes = DASHES[k // len(COLOURS) % len(DASHES)]
        if f"{series}, trend" in set(rows["series"]):
            dashes = ""
        elif series.endswith(", trend"):  # it follows its points
            colour, marker = COLOURS[(k - 1) % len(COLOURS)], ""
        axes.plot(
            line["x"], line["value"], marker + dashes, color=colour, markersize=3.5, label=label
        )
        line = line[line["value"] <= (spec["y_max"] or np.inf)]
        axes.fill_between(
            line["x"], line["low"], line["high"], color=colour, alpha=0.16, linewidth=0
        )
    for label, points in spec["paper"].items():
        axes.plot(*zip(*points, strict=True), label=label, **PAPER)
    axes.set(xlabel=spec["x"], ylabel=spec["y"])
    axes.set(**{f"{name}scale": "log" for name in "xy" if spec[f"log_{name}"]})
    if (top := spec["y_max"]) and rows["value"].min() < top < rows["high"].max():
        axes.set_ylim(0.95 * rows["value"].min(), top)
    if spec["metric"].startswith(SHARES):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            _label_plainly(axis)


def _label_plainly(axis: Axis) -> None:
    """Ticks such as 0.02 on a logarithmic axis, however little it spans."""
    low, high = axis.get_view_interval()
    spaced = LogLocator(
        subs=(1,) if high > 30 * low else (1, 2, 5), numticks=5 if high > 30 * low else 9
    )
    axis.set_major_locator(spaced if high > 4 * low else MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _dots(axes: Axes, rows: pd.DataFrame, spec: dict[str, Any]) -> None:
    place = {variant: k for k, variant in enumerate(rows["variant"].unique())}
    groups = rows.groupby("series", sort=False)
    spacing = 0.2 if rows["variant"].duplicated().any() else 0  # between dots that share a line
    for k, (series, dots) in enumerate(groups):
        y = dots["variant"].map(place) + spacing * (k - (len(groups) - 1) / 2)
        style = {"fmt": "o", "markersize": 4, "color": COLOURS[k % len(COLOURS)], "label": series}
        axes.errorbar(dots["value"], y, xerr=_errors(dots), **style)
    for label, points in spec["paper"].items():
        shown = [(value, place[name]) for name, value in points if name in place]
        axes.plot(*zip(*shown, strict=True), label=label, **PAPER)
    if not spec["paper"] and not spec["metric"].startswith(SHARES):
        _leave_out_outlier(axes, rows, rows["variant"].map(place))
    axes.set_yticks(range(len(place)), [textwrap.fill(name, LABEL, max_lines=3) for name in place])
    axes.set(xlabel=spec["y"], ylim=(len(place) - 0.5, -0.5))
    if spec["metric"].startswith(SHARES):
        axes.axvline(0, color="#777777", linewidth=0.8)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=3)


def _errors(rows: pd.DataFrame) -> np.ndarray:
    return np.abs([rows["value"] - rows["low"], rows["high"] - rows["value"]])


def _leave_out_outlier(axes: Axes, rows: pd.DataFrame, y: pd.Series) -> None:
    """A value so high that it would squeeze the rest together is written at the edge instead."""
    worst = rows["value"].idxmax()
    low, high = rows["low"].drop(worst).min(), rows["high"].drop(worst).max()
    if len(rows) > 2 and 0 < 2 * (high - low) < rows["value"][worst] - high:
        axes.set_xlim(low - 0.1 * (high - low), edge := high + 0.1 * (high - low))
        axes.text(edge, y[worst], f"{rows['value'][worst]:.4g} →", ha="right", va="center")


def new_axes(source: str, height: float = HEIGHT) -> Axes:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    figure.suptitle(
        textwrap.fill(f"data: {source}", LINE), x=0.99, ha="right", size=10, color="#555"
    )
    return figure.subplots()


def as_svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    axes.set_xlabel(textwrap.fill(axes.get_xlabel(), 32))
    axes.set_ylabel(textwrap.fill(axes.get_ylabel(), 26))
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) > 1:
        columns = min(3, max(1, LINE // (3 + max(map(len, labels)))))
        wrapped = [textwrap.fill(label, LINE) for label in labels]
        figure.legend(handles, wrapped, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.22 * ((len(labels) - 1) // columns))
    with warnings.catch_warnings():  # the browser draws the text, in fonts of its own
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return _compact(text.getvalue())


def _compact(svg: str) -> str:
    """Drop indentation, the names of groups and needless digits, and state each style once."""
    styles: dict[str, int] = {}

    def shorten(tag: re.Match[str]) -> str:
        text = " ".join(re.sub(r"(\.\d\d)\d+", r"\1", tag[0]).split())
        return re.sub(
            ' style="(.*?)"', lambda s: f' class="s{styles.setdefault(s[1], len(styles))}"', text
        )

    svg = re.sub(r"<metadata>.*?</metadata>|(?<=<g) id=\"[^\"]*\"", "", svg, flags=re.DOTALL)
    svg = re.sub(r">\s+<", "><", re.sub("<[^>]*>", shorten, svg[svg.index("<svg") :]))
    sheet = "".join(f".s{number}{{{style}}}" for style, number in styles.items())
    return svg.replace("</style>", f"{sheet}</style>", 1)
