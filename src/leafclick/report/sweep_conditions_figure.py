"""The one figure of when leaves help: a line for each situation, and a panel for each rival."""

import textwrap
from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leafclick.evaluation.intervals import Interval
from leafclick.report.figures import COLOURS, STYLE
from leafclick.report.sweep_conditions import RIVALS, SERIES, PooledSituation
from leafclick.report.sweep_figures import PAPER, POOLED, Style, as_svg
from leafclick.report.verdicts import HEADLINE
from leafclick.report.wording import listed
from leafclick.studies.claims import PAPER_THRESHOLDS

QUESTION = "When does a linear layer on the trees' leaves help?"
PAPERS_GAIN = PAPER_THRESHOLDS[HEADLINE]
BETTER: Style = {"color": COLOURS[0], "marker": "o", "markersize": 6, "linestyle": "none"}
WORSE: Style = BETTER | {"color": COLOURS[1], "marker": "X"}
UNCLEAR: Style = BETTER | {"color": "#777777", "markerfacecolor": "none"}
MEAN: Style = POOLED | {"markersize": 4, "linewidth": 1}
PAPERS: Style = PAPER | {"color": COLOURS[2]}
Line = PooledSituation | str  # a string is a heading


@mpl.rc_context(STYLE)
def conditions_figure(situations: Sequence[PooledSituation]) -> str:
    lines: list[Line] = []
    for series, heading in SERIES.items():
        if own := [situation for situation in situations if situation.series == series]:
            lines += [heading, *own]
    limits = [_limits(situations, metric) for metric in RIVALS]
    figure = Figure(figsize=(10.5, 2.2 + 0.3 * len(lines)), layout="constrained")
    panels = figure.subplots(1, len(RIVALS), sharey=True, gridspec_kw={"wspace": 0.06})
    for axes, (metric, rival), (left, right) in zip(panels, RIVALS.items(), limits, strict=True):
        _panel(axes, lines, metric)
        axes.set_xlim(left, right)
        axes.set_title(f"Gain over\n{rival}", fontsize=11)
    _name_lines(panels[0], lines)
    panels[0].axvline(PAPERS_GAIN, **PAPERS)
    logs = listed(sorted({log for situation in situations for log in situation.logs["gain"]}))
    note = (
        "A gain is how much lower the log loss is with the layer. Retuned trees are rescaled or, "
        f"if few, regrown at a higher learning rate. Each dot is one log: {logs}."
    )
    panels[1].set_xlabel(textwrap.fill(note, 95), fontsize=9.5, labelpad=8)
    figure.suptitle(QUESTION, x=0.005, ha="left", fontweight="bold", fontsize=14)
    keys = {
        "clearly better": BETTER,
        "could be chance": UNCLEAR,
        "clearly worse": WORSE,
        "pooled over the logs, with its 95% interval": MEAN,
        f"the paper's {PAPERS_GAIN:.1%}": PAPERS,
    }
    return as_svg(figure, keys)


def _limits(situations: Sequence[PooledSituation], metric: str) -> tuple[float, float]:
    """Every estimate is shown. A wide interval runs off, so that it does not flatten the rest."""
    shown = [gain.estimate for s in situations for gain in s.logs[metric].values()]
    shown += [0] if metric == "gain_over_tuned" else [0, PAPERS_GAIN]
    return min(shown) - 0.007, max(shown) + 0.007


def _panel(axes: Axes, lines: Sequence[Line], metric: str) -> None:
    for y, line in enumerate(lines):
        if isinstance(line, str):
            continue
        axes.axhspan(y - 0.46, y + 0.46, color="#f5f5f5", linewidth=0, zorder=0)
        for gain in line.logs[metric].values():
            axes.plot(gain.estimate, y - 0.16, **_style(gain))
        estimate, low, high = line.pooled(metric)
        axes.plot([low, estimate, high], [y + 0.22] * 3, markevery=[1], **MEAN)
    axes.axvline(0, color="#555555", linewidth=0.8, zorder=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _style(gain: Interval) -> Style:
    if gain.low > 0:
        return BETTER
    return WORSE if gain.high < 0 else UNCLEAR


def _name_lines(axes: Axes, lines: Sequence[Line]) -> None:
    names = [
        line if isinstance(line, str) else line.words.removesuffix(", layer learning")
        for line in lines
    ]
    axes.set_yticks(range(len(lines)), names)
    axes.set_ylim(len(lines) - 0.4, -0.2)
    for label, line in zip(axes.get_yticklabels(), lines, strict=True):
        label.set_fontweight("bold" if isinstance(line, str) else "normal")
