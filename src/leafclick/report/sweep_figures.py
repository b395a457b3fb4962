"""Forest plots of a sweep's claims."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from leafclick.evaluation.intervals import Interval
from leafclick.report.figures import COLOURS, STYLE
from leafclick.report.sweep_results import Evidence
from leafclick.report.wording import amount

Style = dict[str, Any]
RUN: Style = {"color": "#8a8a8a", "marker": "o", "markersize": 3, "linewidth": 0.8}
LOG: Style = {"color": COLOURS[0], "marker": "s", "markersize": 4, "linewidth": 1.3}
POOLED: Style = {"color": "black", "marker": "D", "markersize": 5, "linewidth": 2}
PAPER: Style = {"color": COLOURS[1], "linestyle": "--", "linewidth": 1.2}
OURS: Style = {"color": COLOURS[2], "linestyle": ":", "linewidth": 1.6}
Row = tuple[str, Interval | None, Style]


@mpl.rc_context(STYLE)
def claim_figure(evidence: Evidence) -> str:
    """Every run, under the estimate for its log."""
    rows: list[Row] = []
    for log, runs in evidence.runs.items():
        rows.append((log, evidence.logs[log], LOG))
        if len(runs) > 1:
            rows += [(_own_label(overrides), found, RUN) for overrides, found in runs.items()]
    figure = Figure(figsize=(5.6, 1.7 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    _forest(axes, evidence, rows)
    axes.set_xlabel(textwrap.fill(evidence.measures, 45), fontsize=9)
    return as_svg(figure, _keys([evidence]))


@mpl.rc_context(STYLE)
def overview_figure(evidence: Sequence[Evidence]) -> str:
    """A panel for each claim that was measured, and a row for each log."""
    measured = [found for found in evidence if found.pooled]
    logs = list(dict.fromkeys(log for found in measured for log in found.logs))
    columns = max(1, min(3, len(measured)))
    lines = max(1, -(-len(measured) // columns))
    size = (1.4 + 3.1 * columns, 0.3 + lines * (1.75 + 0.15 * len(logs)))
    figure = Figure(figsize=size, layout="constrained")
    for k, found in enumerate(measured):
        axes = figure.add_subplot(lines, columns, k + 1)
        _forest(axes, found, [(log, found.logs.get(log), LOG) for log in logs])
        axes.tick_params(labelleft=k % columns == 0, labelsize=8)
        title = textwrap.fill(found.title, 42)
        axes.set_title(title, fontsize=8.5, loc="left", fontweight="bold")
        pooled = f"For other logs, by the pooled interval: {found.label}"
        sentences = (found.measures, found.verdicts_by_log, pooled)
        caption = "\n".join(textwrap.fill(f"{sentence}.", 52) for sentence in sentences)
        axes.set_xlabel(caption, fontsize=7.5, loc="left")
    if not measured:
        figure.suptitle("No run could measure a claim.")
    return as_svg(figure, _keys(measured))


def _own_label(overrides: Sequence[str]) -> str:
    own = [override for override in overrides if not override.startswith("dataset=")]
    return textwrap.shorten(" ".join(own or overrides), 45, placeholder=" ...")


def _forest(axes: Axes, evidence: Evidence, rows: list[Row]) -> None:
    assert evidence.pooled
    rows = [*rows, ("pooled", evidence.pooled.interval, POOLED)]
    for y, (_, found, style) in enumerate(rows):
        if found:
            axes.plot([found.low, found.estimate, found.high], [y] * 3, markevery=[1], **style)
    axes.axvline(evidence.claim["threshold"], **_margin_style(evidence))
    if evidence.unit == "share":
        axes.axvline(0, color="#555555", linewidth=0.7)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params(axis="x", nbins=5)
    else:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _factor_tick(x)))
        axes.xaxis.set_major_locator(LogLocator(numticks=3))
        axes.xaxis.set_minor_locator(NullLocator())
    _limit(axes, evidence)
    axes.set_yticks(range(len(rows)), [label for label, _, _ in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)


def _limit(axes: Axes, evidence: Evidence) -> None:
    """Let a very wide interval run off the plot, so that it does not flatten the others."""
    into, back = axes.xaxis.get_transform(), axes.xaxis.get_transform().inverted()
    logs = into.transform(np.ravel(list(evidence.logs.values()))).reshape(-1, 3)
    marks = np.r_[logs[:, 0], into.transform(np.array([evidence.claim["threshold"]]))]
    reach = max(2 * np.median(logs[:, 2] - logs[:, 1]), np.ptp(marks))
    left, right = back.transform(np.array([marks.min() - reach, marks.max() + reach]))
    if reach > 0:
        axes.set_xlim(max(left, axes.get_xlim()[0]), min(right, axes.get_xlim()[1]))


def _factor_tick(factor: float) -> str:
    r"""
    >>> _factor_tick(1e6)
    '1 million\ntimes'
    """
    return amount(factor, "factor").replace(" times", "\ntimes")


def _margin_style(evidence: Evidence) -> Style:
    return PAPER if evidence.claim["margin"] == "paper" else OURS


def _keys(evidence: Sequence[Evidence]) -> dict[str, Style]:
    shown = [_margin_style(found) for found in evidence]
    margins = {"the paper's figure": PAPER, "our own margin, not the paper's": OURS}
    return {"estimate and 95% interval": LOG} | {k: v for k, v in margins.items() if v in shown}


def as_svg(figure: Figure, keys: Mapping[str, Style]) -> str:
    """With a legend of these styles, by label."""
    lines = [Line2D([], [], **style) for style in keys.values()]
    figure.legend(lines, list(keys), loc="outside lower center", ncols=len(keys), fontsize=9)
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
